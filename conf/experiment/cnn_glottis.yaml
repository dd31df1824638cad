# @package _global_
# Glottis segmentation by a compact U-Net, scored on held-out subjects.
defaults:
  - override /dataset: sim_glottis
  - override /model: unet
