_target_: vfml.models.classic.perceptron
hidden_layer_sizes: [32]
alpha: 1.0
