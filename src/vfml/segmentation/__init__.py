"""The study of the glottis segmenter: frames, training, scores, report and use on new frames."""
