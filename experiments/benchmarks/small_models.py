"""Fits that the voice studies repeat thousands of times, beside scikit-learn, on simulated rows and one thread."""

import numpy as np
from harness import compare, seconds
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from vfml.models.forest import Forest
from vfml.models.lbg import design_codebook, quantize

rng = np.random.default_rng(0)


def forests(rows, columns):
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] + rng.normal(size=rows) > 0
    ours_s = seconds(lambda: Forest(100).fit(X, y).predict_proba(X))
    peer_s = seconds(lambda: RandomForestClassifier(100).fit(X, y).predict_proba(X), repeats=2, warm=False)
    compare(f"Forest of 100 trees, {rows:,} x {columns:,}", ours_s, "scikit-learn", peer_s, "2x")


def codebooks():
    frames = (rng.normal(size=(4096, 12)) / np.arange(1, 13)).astype(np.float32)
    ours_s = seconds(lambda: design_codebook(frames, words=64))
    peer_s = seconds(lambda: KMeans(64, n_init=1, random_state=0).fit(frames))
    theirs = KMeans(64, n_init=1, random_state=0).fit(frames).inertia_
    ratio = quantize(frames, design_codebook(frames, words=64))[1].sum() / theirs
    compare(f"64-word codebook of 4,096 frames, at {ratio:.2f} times the distortion", ours_s, "KMeans", peer_s, "2x")


with threadpool_limits(1):
    for shape in ((50, 6473), (560, 88), (5600, 88)):
        forests(*shape)
    codebooks()
