"""Codebook design by splitting (Linde, Buzo and Gray, 1980)."""

import numpy as np
from numba import njit

from vfml.signals.arrays import Float32s, Floats, Indices

_MOST_ITERATIONS = 30
_NUDGE = 0.01  # how far a split moves the two words apart, as a share of the way to the cell's farthest frame
_BLOCK = 256  # frames compared with the codebook at a time


def design_codebook(frames: Floats, *, words: int, tolerance: float = 0.01) -> Float32s:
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
            return codebook[used]
        # Towards each cell's farthest frame: the textbook's y (1 + e) cannot split a word at 0.
        is_in_cell = cells == worst[:, None]  # (cells to split, frames)
        farthest = np.where(is_in_cell, errors, -1).argmax(axis=1)
        nudge = _NUDGE * (frames[farthest] - codebook[worst])
        twins = codebook[worst] + nudge
        codebook[worst] -= nudge
        codebook = np.concatenate([codebook[used], twins])
    _lloyd(frames, codebook, tolerance)
    return codebook


def quantize(frames: Floats, codebook: Float32s) -> tuple[Indices, Float32s]:
    """Each frame's nearest word, and its squared distance from it."""
    return _nearest(np.ascontiguousarray(frames, np.float32), codebook)


def _lloyd(frames: Floats, codebook: Float32s, tolerance: float) -> tuple[Indices, Float32s]:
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
def _nearest(frames: Float32s, codebook: Float32s) -> tuple[Indices, Float32s]:
    count, dimensions = frames.shape
    cells = np.empty(count, np.int64)
    errors = np.empty(count, np.float32)
    # A block of frames is laid out by dimension, so that every inner loop runs along frames and
    # is vectorised, whatever the size of the codebook.
    block = np.empty((dimensions, _BLOCK), np.float32)
    distance = np.empty(_BLOCK, np.float32)
    least = np.empty(_BLOCK, np.float32)
    nearest = np.empty(_BLOCK, np.int32)
    for start in range(0, count, _BLOCK):
        size = min(_BLOCK, count - start)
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
def _recentre(frames: Float32s, cells: Indices, codebook: Float32s) -> None:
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
