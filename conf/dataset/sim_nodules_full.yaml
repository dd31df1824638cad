# A simulated study of the size of Mehta et al. (2015), as frame tables: 51 pairs, about 80 hours each.
_target_: vfml.datasets.sim_nodules.SimulatedNodules
default_features: ambulatory
default_model: lasso
pairs: 51
days: 7
minutes: 685
waveform: false
effect: 1.0
affected_share: 1.0  # the share of a patient's windows that carry the effect
