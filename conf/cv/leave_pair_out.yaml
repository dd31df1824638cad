_target_: vfml.evaluation.splits.CV
scheme: leave_pair_out
folds: null
repeats: 1
inner_folds: 3
