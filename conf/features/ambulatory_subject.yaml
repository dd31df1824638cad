# One row for each subject: the mean and the tails of her five-minute windows. Takes the settings of `ambulatory`.
_target_: vfml.features.ambulatory.extractor.AmbulatoryBySubject
default_dataset: sim_nodules
default_model: lasso
