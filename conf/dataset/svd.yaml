# The Saarbrücken Voice Database: its recordings and voice_data.csv, anywhere below `path`.
_target_: vfml.datasets.svd.read_svd
path: ???
vowel: a_n  # or i_n, u_l, a_h, a_lhl, iau, phrase, or a list
diagnoses: []  # names or their parts, such as [reinke,polyp]; empty for all patients
