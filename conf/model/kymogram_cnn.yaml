# A small CNN for features=kymogram.
_target_: vfml.models.kymogram_cnn.KymogramCNN
random_state: ${seed}
