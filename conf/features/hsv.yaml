# High-speed video: measures of the glottal area waveform and of five kymograms.
_target_: vfml.features.hsv.HsvFeatures
fps: null  # the capture rate, if neither the manifest nor a sidecar gives it
segmenter: null  # the folder of a cnn_glottis run; without one, the classical path
