_target_: vfml.evaluation.splits.CV
scheme: auto
folds: null
repeats: 1
inner_folds: 3
