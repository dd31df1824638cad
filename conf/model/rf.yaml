_target_: vfml.models.forest.Forest
n_estimators: 100
