# The NeckVibe 2026 release: the folder that holds Features/ and Labels/.
_target_: vfml.datasets.neckvibe.read_neckvibe
default_features: ambulatory
default_model: lasso
path: ???
positive: PVH  # or NPVH, against all the others; null keeps every group
