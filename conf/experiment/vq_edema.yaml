# @package _global_
# Costa et al. (2008): cepstral frames and LBG codebooks for vocal fold oedema.
defaults:
  - override /dataset: sim_edema
  - override /features: cepstral
  - override /model: vq
  - override /search: none

cv:
  folds: 10
extras:
  comparisons:
    _target_: vfml.studies.edema.comparisons
    target: edem|ödem|reinke  # finds oedema in the diagnosis column or the label
