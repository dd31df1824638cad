_target_: vfml.search.tuning.Search
sampler: grid
trials: null
metric: auc
space: null
