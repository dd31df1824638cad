# Simulated: healthy, oedematous and paretic sustained vowels, with a diagnosis column.
_target_: vfml.datasets.simulated_voices.SimulatedEdema
subjects: 120
effect: 1.0
