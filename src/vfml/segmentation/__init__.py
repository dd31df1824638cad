"""The glottis segmenter: network, training, scores, study and use on new frames."""
