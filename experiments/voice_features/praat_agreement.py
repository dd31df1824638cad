"""Jitter, shimmer, HNR and CPPS beside Praat's on real vowels. Run it with VFML_DATA set."""

import os
from pathlib import Path

import pandas as pd
import parselmouth
from parselmouth.praat import call

from vfml.datasets.audio import read_audio
from vfml.datasets.cohort import Recording
from vfml.features.voice import VoiceFeatures
from vfml.progress import track

COHORTS = {"Saarbrücken": "svd/vowels/*.flac", "parkinson_ah": "parkinson_ah/*/*.wav", "VOICED": "voiced/*.dat"}


def praat(path):
    """Praat's standard settings at the file's own rate; for CPPS those of the AVQI, with a least-squares trend."""
    samples, rate_hz = read_audio(path)
    sound = parselmouth.Sound(samples.astype(float), rate_hz)
    points = call(sound, "To PointProcess (periodic, cc)", 75, 600)
    cepstrogram = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    cpps = (False, 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Least squares")
    return {
        "jitter_local_percent": 100 * call(points, "Get jitter (local)", 0, 0, 1e-4, 0.02, 1.3),
        "shimmer_local_percent": 100 * call([sound, points], "Get shimmer (local)", 0, 0, 1e-4, 0.02, 1.3, 1.6),
        "hnr_db": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
        "cpps_db": call(cepstrogram, "Get CPPS", *cpps),
    }


def agreement(paths):
    theirs = pd.DataFrame([praat(path) for path in track(paths, "Running Praat", len(paths))])
    ours = pd.concat([VoiceFeatures().measure(Recording.of(path)).values for path in paths], ignore_index=True)
    ours = ours[theirs.columns]
    return pd.DataFrame(
        {
            "rank_correlation": ours.corrwith(theirs, method="spearman"),
            "median_difference": (ours - theirs).median(),
            "files": (ours - theirs).count(),
        }
    )


if __name__ == "__main__":
    for name, pattern in COHORTS.items():
        print(name, agreement(sorted(Path(os.environ["VFML_DATA"]).glob(pattern))).round(3), sep="\n")
