"""Linear prediction by the autocorrelation method, for many frames at once."""

import numpy as np
from numba import njit

from vfml.signals.arrays import Float32s, Float64s, Floats


def lpc(frames: Floats, order: int) -> Float64s:
    """The inverse filter [1, a1, ..., a_order] of each windowed frame (Makhoul 1975).

    `frames` has shape (frames, samples). A silent frame gives [1, 0, ..., 0].

    >>> lpc(0.5 ** np.arange(40)[None], 1).round(3)
    array([[ 1. , -0.5]])
    """
    filters = np.zeros((len(frames), order + 1))
    _levinson(np.ascontiguousarray(frames, dtype=np.float32), np.empty(order + 1), filters)
    return filters


def inverse_filter(frames: Floats, filters: Float64s) -> Float32s:
    """Pass each frame through its own filter, starting from rest."""
    out = np.zeros(frames.shape, dtype=np.float32)
    _convolve(np.ascontiguousarray(frames, dtype=np.float32), filters.astype(np.float32), out)
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _levinson(frames: Float32s, acf: Float64s, filters: Float64s) -> None:
    """Fill `filters` by the Levinson-Durbin recursion. `acf` is scratch space for one frame's autocorrelation."""
    for row in range(len(frames)):
        frame, a = frames[row], filters[row]
        for lag in range(len(acf)):
            total, later = 0.0, frame[lag:]
            for i in range(len(later)):
                total += np.float64(frame[i]) * later[i]
            acf[lag] = total
        a[0], error = 1.0, acf[0]
        for m in range(1, len(acf)):
            if error <= acf[0] * 1e-12:  # Silence, or a signal already predicted exactly.
                break
            reflection = 0.0
            for i in range(m):
                reflection -= a[i] * acf[m - i] / error
            for i in range(m // 2 + 1):
                a[i], a[m - i] = a[i] + reflection * a[m - i], a[m - i] + reflection * a[i]
            error *= 1 - reflection * reflection


@njit(cache=True, nogil=True, fastmath={"contract"})
def _convolve(frames: Float32s, filters: Float32s, out: Float32s) -> None:
    for row in range(len(frames)):
        for tap in range(filters.shape[1]):
            frame, target, factor = frames[row], out[row, tap:], filters[row, tap]
            for i in range(len(target)):
                target[i] += factor * frame[i]
