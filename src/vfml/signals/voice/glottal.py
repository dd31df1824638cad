"""The glottal source by iterative adaptive inverse filtering (Alku 1992)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from vfml.signals.arrays import Float32s, Float64s, frames, without_mean
from vfml.signals.voice.cycles import Cycles
from vfml.signals.voice.lpc import inverse_filter, lpc

_HOP_S = 0.02
_GLOTTIS_ORDER = 4  # of the filter that models the source's tilt
_LEAK_HZ = 15.0


@dataclass(frozen=True)
class GlottalSource:
    """The flow's derivative, sample for sample, in arbitrary units with closures pointing down.

    `excitation` is the signal with its whole spectral envelope removed. `tract` holds the vocal
    tract's inverse filter for frames centred on multiples of `hop_s`.
    """

    derivative: Float32s
    excitation: Float32s
    tract: Float64s
    rate_hz: int
    hop_s: float


def glottal_source(samples: Float32s, rate_hz: int) -> GlottalSource:
    """Remove the vocal tract from a microphone signal. It works best at 8 to 16 kHz.

    The tilt of the source is estimated and removed before the tract is, twice over. The
    microphone's polarity is read from the skew of the excitation (Drugman 2013).
    """
    hop, order = round(_HOP_S * rate_hz), round(rate_hz / 1000) + 1  # two poles for each kHz of band, and one
    padded = np.zeros((len(samples) // hop + 3) * hop + order, dtype=np.float32)
    padded[hop + order : hop + order + len(samples)] = without_mean(samples)
    # Each frame starts `order` samples early, so that the filters have settled.
    pieces = np.array(frames(padded, 2 * hop + order, hop))
    window = _window(hop, order)

    def without(filters: Float64s) -> Float32s:
        return inverse_filter(pieces, filters) * window

    def overlap_add(parts: Float32s) -> Float32s:
        return (parts[:-1, order + hop :] + parts[1:, order : order + hop]).ravel()[: len(samples)]

    windowed = pieces * window
    # First round: a tilt of one pole.
    tract = lpc(without(lpc(windowed, 1)), order)
    flow = integrate(inverse_filter(pieces, tract)[:, order:], rate_hz)
    # Second round: the tilt of that flow.
    glottis = lpc((flow - flow.mean(axis=1, keepdims=True)) * window[order:], _GLOTTIS_ORDER)
    tract = lpc(integrate(inverse_filter(pieces, glottis), rate_hz) * window, order)
    derivative = overlap_add(without(tract))
    excitation = overlap_add(without(lpc(windowed, order)))
    # Closure is a sharp upward step in the derivative, so the excitation skews upward.
    skew = _skew(excitation) - _skew(derivative)
    sign = np.float32(1 if skew >= 0 else -1)
    return GlottalSource(derivative * sign, excitation * sign, tract, rate_hz, hop / rate_hz)


def glottal_pulses(source: GlottalSource, cycles: Cycles, points: int = 64) -> Float32s:
    """The flow's derivative from closure to closure, with shape (marks, points).

    Row k lasts `cycles.period_s[k]` from the closure nearest to mark k, and is NaN where that
    period is. Its mean is removed, so its cumulative sum is a flow pulse that ends where it began.
    """
    pulses = np.full((len(cycles.time_s), points), np.nan, dtype=np.float32)
    marks, periods = cycles.time_s * source.rate_hz, cycles.period_s * source.rate_hz
    _cut_pulses(source.derivative, marks, periods, pulses)
    return np.asarray(pulses - pulses.mean(axis=1, keepdims=True))


def integrate(rows: Float32s, rate_hz: int) -> Float32s:
    """Undo the lips' differentiation along each row, with a leak that stops drift."""
    out = np.array(rows, dtype=np.float32, order="C")
    _accumulate(out, np.float32(np.exp(-2 * np.pi * _LEAK_HZ / rate_hz)))
    return out


@cache
def _window(hop: int, order: int) -> Float32s:
    hann = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) ** 2
    return np.concatenate((np.zeros(order), hann), dtype=np.float32)


def _skew(samples: Float32s) -> float:
    squares = samples * samples
    return float(squares @ samples) / len(samples) / ((float(samples @ samples) / len(samples)) ** 1.5 + 1e-60)


@njit(cache=True, nogil=True)
def _accumulate(rows: Float32s, keep: np.float32) -> None:
    for i in range(1, rows.shape[1]):
        for row in range(len(rows)):
            rows[row, i] += keep * rows[row, i - 1]


@njit(cache=True, nogil=True, error_model="numpy")
def _cut_pulses(derivative: Float32s, marks: Float64s, periods: Float64s, pulses: Float32s) -> None:
    """A closure is the deepest dip from 0.6 periods before a mark to 0.4 after it, timed by a parabola."""
    for k in range(len(marks)):
        mark, period = marks[k], periods[k]
        if not (mark - 0.6 * period >= 1 and mark + 1.4 * period + 3 < len(derivative)):
            continue
        closure = int(mark)
        for i in range(int(mark - 0.6 * period), int(mark + 0.4 * period) + 1):
            if derivative[i] < derivative[closure]:
                closure = i
        before, low, after = derivative[closure - 1], derivative[closure], derivative[closure + 1]
        start = float(closure)
        if before > low and after > low:
            start += 0.5 * (before - after) / (before - 2 * low + after)
        for point in range(pulses.shape[1]):
            position = start + period * point / pulses.shape[1]
            i = int(position)
            pulses[k, point] = derivative[i] + (position - i) * (derivative[i + 1] - derivative[i])
