# @package _global_
# Fagherazzi et al. (2022): cleaned read speech, 6,473 features, and the best of five model families for each device.
defaults:
  - override /dataset: sim_covid
  - override /features: compare_mfcc0
  - override /model: families
  - override /select: rfe
  - override /search: random

features:
  clean: true
  min_duration_s: 2.0
by: device
cv:
  folds: 5
select:
  k: [100, 150, 200, 250, 300]
  step: 0.8
  n_estimators: 50
search:
  trials: 5
  metric: mcc
extras:
  biomarker:
    _target_: vfml.studies.covid.biomarker
  families:
    _target_: vfml.studies.covid.families
  outliers:
    _target_: vfml.studies.screening.outliers
