# Eight per-cycle measures of a vowel. summary=moments gives means and SDs in place of densities.
_target_: vfml.features.densities.Densities
summary: densities
bins: 20
default_dataset: sim_parkinson
default_model: rf
