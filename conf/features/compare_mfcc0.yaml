# ComParE 2016 and MFCC 0 at 8 kHz: 6,473 features. Needs the opensmile extra.
_target_: vfml.features.opensmile.Compare
rate_hz: 8000
mfcc0: true
default_dataset: sim_covid
