_target_: vfml.evaluation.splits.CV
scheme: kfold
folds: 10
repeats: 1
inner_folds: 3
