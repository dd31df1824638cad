# A template for one's own manifest: 8 simulated WAV files, 320 MB in all.
_target_: vfml.datasets.sim_nodules.SimulatedNodules
default_features: ambulatory
default_model: lasso
pairs: 4
days: 1
minutes: 30
effect: 3.0  # large, since four pairs can show nothing subtle
