# Simulated: sustained vowels with and without tremor.
_target_: vfml.datasets.simulated_voices.SimulatedParkinson
subjects: 60
effect: 1.0
