# The MEEI Disordered Voice Database: the folder that holds NORM, PATHOL and EXCEL50.
_target_: vfml.datasets.meei.read_meei
path: ???
task: ah  # or rainbow
diagnoses: []  # names or their parts, such as [edema]; empty for all patients
