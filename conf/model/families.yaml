# svm, bagged_svm, bagged_trees, rf or mlp, as the search decides inside each training fold.
_target_: vfml.models.families.Families
