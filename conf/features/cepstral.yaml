# One row for each 20 ms frame. kind is lpc, lpcc or mel; mel needs the torch extra.
_target_: vfml.features.cepstral.Cepstral
kind: lpcc
order: 12
default_dataset: sim_edema
default_model: vq
