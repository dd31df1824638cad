# Simulated: healthy and hoarse sustained vowels. effect=0 removes the difference.
_target_: vfml.datasets.simulated_voices.SimulatedVowels
subjects: 40
effect: 1.0
