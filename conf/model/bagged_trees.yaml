_target_: vfml.models.classic.bagged_trees
n_estimators: 50
min_samples_leaf: 1
