_target_: vfml.evaluation.splits.CV
scheme: loso
folds: null
repeats: 1
inner_folds: 3
