# BAGLS frames and masks, pooled from every folder below path.
_target_: vfml.datasets.bagls.read_bagls
path: ???
native_split: false  # true: train on training/, score test/
