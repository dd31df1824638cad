# The 88 functionals of eGeMAPS v02. Needs the opensmile extra.
_target_: vfml.features.opensmile.Egemaps
rate_hz: null  # the cohort's common rate
