# Farmland fertility: 8 random points, then one pass that fertilises them and one that combines them.
_target_: vfml.search.tuning.Search
sampler: vfml.search.ffa.FarmlandSampler
trials: 24
