# Simulated: read speech on two kinds of phone, with labels that change between sessions.
_target_: vfml.datasets.simulated_voices.SimulatedCovid
subjects: 40
effect: 1.0
sessions: 4
