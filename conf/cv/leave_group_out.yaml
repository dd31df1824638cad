# Holds out each value of a column in turn, such as a whole site, device or corpus.
_target_: vfml.evaluation.splits.CV
scheme: leave_group_out
group: ???
repeats: 1
inner_folds: 3
