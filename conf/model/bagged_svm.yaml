_target_: vfml.models.classic.bagged_svm
n_estimators: 15
C: 1.0
