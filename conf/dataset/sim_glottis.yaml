# Simulated: laryngeal frames with their true glottis masks.
_target_: vfml.datasets.simulated_video.SimulatedFrames
subjects: 30
frames: 10
