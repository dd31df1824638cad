defaults: [manifest, _self_]
_target_: vfml.datasets.manifest.read_features
default_model: lasso
