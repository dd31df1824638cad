_target_: vfml.models.bagging.BaggedSVM
n_estimators: 15
C: 1.0
