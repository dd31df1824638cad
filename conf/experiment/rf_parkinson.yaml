# @package _global_
# Meghraoui et al. (2021): densities of per-cycle measures, rank selection and a forest for each sex.
defaults:
  - override /dataset: sim_parkinson
  - override /features: densities
  - override /model: rf
  - override /select: rank
  - override /search: none

by: sex
cv:
  folds: 5
select:
  k: 20
extras:
  classifiers:
    _target_: vfml.studies.parkinson.classifiers
