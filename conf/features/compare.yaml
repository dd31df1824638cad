# The 6,373 functionals of ComParE 2016. Needs the opensmile extra.
_target_: vfml.features.opensmile.Compare
rate_hz: null  # the cohort's common rate
mfcc0: false  # true adds 100 functionals of MFCC 0
