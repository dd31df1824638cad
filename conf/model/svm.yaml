_target_: vfml.models.svm.SVM
C: 1.0
kernel: rbf
gamma_scale: 1.0  # gamma times the number of features
