# High-speed video as kymogram images, for model=kymogram_cnn. Its settings are those of features=hsv.
_target_: vfml.features.hsv.KymogramImages
fps: null
segmenter: null
