# @package _global_
# Glottis segmentation by a compact U-Net, scored on held-out subjects.
defaults:
  - override /dataset: sim_glottis
  - override /model: unet

segmentation:
  holdout: 0.2  # share of the frames, taken as whole subjects
  frames_per_video: 40
  fps: null  # for videos without masks, if neither the manifest nor a sidecar gives it
