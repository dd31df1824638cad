_target_: vfml.models.lasso.Lasso
alpha: 0.03  # weight of the L1 norm against mean log-loss, on standardised features
