"""Codebook design by splitting (Linde, Buzo and Gray, 1980)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[np.float32]

_MOST_ITERATIONS = 30


def design_codebook(frames: Array, *, words: int, tolerance: float = 0.01) -> Array:
    """A (words, dimensions) codebook with a low mean squared distance to `frames`.

    Starts from the centroid. Each round splits the cells, those with the most distortion first,
    and runs Lloyd's iteration until the distortion falls by less than `tolerance` of itself.
    Nothing in it is random. Frames with too few distinct values give a smaller codebook.
    """
    frames = np.ascontiguousarray(frames, np.float32)
    codebook = frames.mean(axis=0, keepdims=True)
    for _ in range(2 * words.bit_length()):
        cells, errors = _lloyd(frames, codebook, tolerance)
        used = np.bincount(cells, minlength=len(codebook)) > 0
        distortion = np.bincount(cells, errors, len(codebook))
        worst = np.argsort(-distortion, kind="stable")[: words - used.sum()]
        worst = worst[distortion[worst] > 0]
        if not len(worst):
            return np.asarray(codebook[used])
        # Towards each cell's farthest frame: the textbook's y (1 + e) cannot split a word at 0.
        farthest = np.where(cells == worst[:, None], errors, -1).argmax(axis=1)
        nudge = 0.01 * (frames[farthest] - codebook[worst])
        twins = codebook[worst] + nudge
        codebook[worst] -= nudge
        codebook = np.concatenate([codebook[used], twins])
    _lloyd(frames, codebook, tolerance)
    return np.asarray(codebook)


def quantize(frames: Array, codebook: Array) -> tuple[NDArray[np.int64], Array]:
    """Each frame's nearest word, and its squared distance from it."""
    cells, errors = _nearest(np.ascontiguousarray(frames, np.float32), codebook)
    return cells, errors


def _lloyd(frames: Array, codebook: Array, tolerance: float) -> tuple[NDArray[np.int64], Array]:
    """Move the words in place to the centroids of their cells until little is gained."""
    before = np.inf
    for _ in range(_MOST_ITERATIONS):
        cells, errors = _nearest(frames, codebook)
        after = errors.sum()
        if before - after <= tolerance * after:
            break
        before = after
        _recentre(frames, cells, codebook)
    return cells, errors


@njit(cache=True, nogil=True)
def _nearest(frames: Array, codebook: Array) -> tuple[NDArray[np.int64], Array]:
    count, dimensions = frames.shape
    cells = np.empty(count, np.int64)
    errors = np.empty(count, np.float32)
    # A block of frames is laid out by dimension, so that every inner loop runs along frames and
    # is vectorised, whatever the size of the codebook.
    block = np.empty((dimensions, 256), np.float32)
    distance = np.empty(256, np.float32)
    least = np.empty(256, np.float32)
    nearest = np.empty(256, np.int32)
    for start in range(0, count, 256):
        size = min(256, count - start)
        for i in range(size):
            least[i] = np.inf
            nearest[i] = 0
            for d in range(dimensions):
                block[d, i] = frames[start + i, d]
        for word in range(len(codebook)):
            for i in range(size):
                distance[i] = 0.0
            for d in range(dimensions):
                centre = codebook[word, d]
                for i in range(size):
                    gap = block[d, i] - centre
                    distance[i] += gap * gap
            for i in range(size):
                closer = distance[i] < least[i]
                nearest[i] = word if closer else nearest[i]
                least[i] = distance[i] if closer else least[i]
        for i in range(size):
            cells[start + i] = nearest[i]
            errors[start + i] = least[i]
    return cells, errors


@njit(cache=True, nogil=True)
def _recentre(frames: Array, cells: NDArray[np.int64], codebook: Array) -> None:
    sums = np.zeros(codebook.shape)
    counts = np.zeros(len(codebook))
    for i in range(len(frames)):
        counts[cells[i]] += 1
        for d in range(frames.shape[1]):
            sums[cells[i], d] += frames[i, d]
    for word in range(len(codebook)):
        if counts[word]:
            for d in range(frames.shape[1]):
                codebook[word, d] = sums[word, d] / counts[word]
