# The glottis segmenter. It trains on frames and masks, and takes no feature set.
_target_: vfml.models.unet.UNet
widths: [16, 32, 48, 64, 96]
steps: null  # grows with the training frames, up to 12000
