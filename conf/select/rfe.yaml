_target_: vfml.models.preprocessing.by_elimination
k: 20
step: 0.5
n_estimators: 100
