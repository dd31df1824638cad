_target_: vfml.models.preprocessing.by_rank
k: 20
