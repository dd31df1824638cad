# LBG codebooks over frames. codebooks=positive is the one-class detector of Costa et al. (2008).
_target_: vfml.models.vq.VQ
words: 64
codebooks: per_class
default_features: cepstral
default_dataset: sim_edema
