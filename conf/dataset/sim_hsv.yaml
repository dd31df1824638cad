# Simulated: high-speed videos of healthy folds, nodules and paralysis, with onsets, drift and noise.
_target_: vfml.datasets.simulated_video.SimulatedVideos
subjects: 60
effect: 1.0
