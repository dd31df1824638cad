# @package _global_
# Mehta et al. 2015: nodules against matched controls, from 5-minute windows of neck-accelerometer days.
defaults:
  - override /dataset: sim_nodules
  - override /features: ambulatory
  - override /model: lasso

score: vote
extras:
  table5: {_target_: vfml.studies.nodules.coefficient_table}
  as_published: {_target_: vfml.studies.nodules.as_published}
  table4: {_target_: vfml.studies.voice_use.group_table}
  baselines: {_target_: vfml.studies.voice_use.baselines}
