_target_: vfml.datasets.manifest.read_manifest
path: ???
subject: subject
subject_pattern: null  # a regular expression whose first group is the subject
label: label
positive: null
pair: null             # the column 'pair', if there is one
ignore: []
keep: []
