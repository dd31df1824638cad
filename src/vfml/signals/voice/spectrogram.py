"""The one short-time spectrum that pitch, cepstral and spectral measures share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from scipy.fft import next_fast_len, rfft

Floats = NDArray[np.float32]

HOP_S = 0.01
WINDOW_S = 0.064
WINDOW_SD_S = 0.0102
"""The Gaussian window resolves harmonics down to 60 Hz. It is as wide as Praat's for CPPS."""

_BLOCK_VALUES = 2**17
# Relative to the strongest bin. It hides rounding noise, which differs between bit depths.
_FLOOR = 1e-9


@dataclass(frozen=True)
class Spectrogram:
    """Power of shape (frames, bins), for the frames that lie wholly inside the signal."""

    power: Floats
    rate_hz: int
    size: int
    hop: int

    @property
    def bin_hz(self) -> float:
        return self.rate_hz / self.size

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate_hz

    @property
    def time_s(self) -> NDArray[np.float64]:
        """The centre of each frame."""
        return (np.arange(len(self.power)) * self.hop + self.size / 2) / self.rate_hz

    def thinned(self, every: int) -> "Spectrogram":
        return replace(self, power=self.power[::every].copy(), hop=self.hop * every)


def spectrogram(samples: Floats, rate_hz: int, *, every: int = 1) -> Spectrogram:
    """Gaussian-windowed power spectra every 10 ms, or a multiple of that. The signal must last at least 64 ms."""
    size, hop = 2 * next_fast_len(round(WINDOW_S * rate_hz / 2), real=True), every * round(HOP_S * rate_hz)
    window = _gaussian(size, rate_hz)
    centred = np.asarray(samples - samples.sum() / len(samples), dtype=np.float32)
    power = in_blocks(lambda block: power_spectra(block, window), frames(centred, size, hop))
    power += max(power.max() * _FLOOR, 1e-30)
    return Spectrogram(power, rate_hz, size, hop)


def power_spectra(rows: Floats, window: Floats) -> Floats:
    magnitude: Floats = np.abs(rfft(rows * window, overwrite_x=True))
    return np.square(magnitude, out=magnitude)


def frames(samples: Floats, size: int, hop: int) -> Floats:
    """A read-only view of shape (frames, size), without padding."""
    if len(samples) < size:
        raise ValueError(f"A frame needs {size} samples, but the signal has {len(samples)}.")
    step = samples.strides[0]
    count = 1 + (len(samples) - size) // hop
    return as_strided(samples, (count, size), (hop * step, step), writeable=False)


def in_blocks(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """Apply a row-wise function in pieces, so that its temporaries stay in the CPU's cache."""
    size = max(_BLOCK_VALUES // rows.shape[1], 1)
    first = function(rows[:size])
    if len(rows) <= size:
        return first
    out = np.empty((len(rows), *first.shape[1:]), dtype=first.dtype)
    out[:size] = first
    for start in range(size, len(rows), size):
        out[start : start + size] = function(rows[start : start + size])
    return out


@cache
def _gaussian(size: int, rate_hz: int) -> Floats:
    time_s = (np.arange(size) - (size - 1) / 2) / rate_hz
    window = np.exp(-0.5 * (time_s / WINDOW_SD_S) ** 2)
    return np.asarray(window - window[0], dtype=np.float32)
