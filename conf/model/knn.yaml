_target_: vfml.models.classic.neighbours
n_neighbors: 7
