"""Fundamental frequency by autocorrelation and a best path through its peaks (Boersma 1993)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.fft import irfft

from vfml.signals.voice.spectrogram import WINDOW_SD_S, Floats, Spectrogram, in_blocks

F0_FLOOR_HZ = 60.0
F0_CEILING_HZ = 900.0
SOUNDING_RANGE_DB = 30.0
"""Frames further than this below the loud part of a recording count as pauses."""

_CANDIDATES = 7
_VOICING_THRESHOLD = 0.45
_OCTAVE_COST = 0.02
_JUMP_COST = 0.5
_VOICING_COST = 0.2
_RANGE_COST = 0.25
_FREE_RANGE_OCTAVES = 0.6
_LAGS = 512


@dataclass(frozen=True)
class Pitch:
    """One value per frame. `f0_hz` is NaN where the frame is not voiced."""

    time_s: NDArray[np.float64]
    f0_hz: NDArray[np.float64]
    periodicity: NDArray[np.float64]
    level_db: NDArray[np.float64]
    sounding: NDArray[np.bool_]
    voiced: NDArray[np.bool_]
    hop_s: float

    def frame_at(self, time_s: NDArray[np.floating]) -> NDArray[np.intp]:
        """The frame nearest to each time."""
        frame = ((time_s - self.time_s[0]) / self.hop_s + 0.5).astype(np.intp)
        return np.minimum(np.maximum(frame, 0), len(self.time_s) - 1)


def track_pitch(spectra: Spectrogram) -> Pitch:
    """Track f0 between 60 and 900 Hz.

    The path is found twice. The second pass charges for straying far from the speaker's median,
    which keeps rough voices from dropping to their subharmonics for part of a vowel.

    >>> from vfml.signals.voice.spectrogram import spectrogram
    >>> tone = np.sin(2 * np.pi * 220 * np.arange(8000, dtype=np.float32) / 8000)
    >>> round(np.median(track_pitch(spectrogram(tone, 8000)).f0_hz))
    220
    """
    lag_s = 1 / (_LAGS * spectra.bin_hz)
    weights, window_acf = _weights(spectra.bin_hz, spectra.power.shape[1])
    acf = in_blocks(
        lambda power: irfft(power[:, : len(weights)] * weights, _LAGS)[:, : len(window_acf)],
        spectra.power,
    )
    level_db = 10 * np.log10(acf[:, 0], dtype=np.float64)
    # A click is louder than the voice but brief, so the reference is the tenth loudest frame.
    sounding = level_db > np.sort(level_db)[-min(10, len(acf))] - SOUNDING_RANGE_DB
    octaves, heights = np.zeros((len(acf), _CANDIDATES)), np.full((len(acf), _CANDIDATES), -9.0)
    _find_peaks(acf / acf[:, :1] / window_acf, lag_s, octaves, heights)

    scores = heights + _OCTAVE_COST * (octaves - np.log2(F0_CEILING_HZ))
    scores[:, 0] = np.where(sounding, _VOICING_THRESHOLD - 2 * _OCTAVE_COST, 9.0)
    rows, path = np.arange(len(acf)), _best_path(octaves, scores)
    if path.any():
        chosen = np.sort(octaves[rows, path][path > 0])
        excess = np.abs(octaves[:, 1:] - chosen[len(chosen) // 2]) - _FREE_RANGE_OCTAVES
        scores[:, 1:] -= _RANGE_COST * excess.clip(0, 1)
        path = _best_path(octaves, scores)
    f0_hz = np.where(path > 0, 2 ** octaves[rows, path], np.nan)
    return Pitch(spectra.time_s, f0_hz, heights.max(axis=1).clip(0, 1), level_db, sounding, path > 0, spectra.hop_s)


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The start and the end (exclusive) of each stretch of True, with shape (stretches, 2)."""
    padded = np.concatenate(([False], mask, [False]))
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


@cache
def _weights(bin_hz: float, bins: int) -> tuple[Floats, Floats]:
    frequency_hz = np.arange(min(bins, _LAGS // 2)) * bin_hz
    # Rumble lies below the voice. Breath noise and a ringing first formant lie above its
    # first harmonics.
    rumble = 1 - 1 / (1 + (frequency_hz / 55) ** 8)
    weights = rumble / (1 + (frequency_hz / 700) ** 2)
    lags_s = np.arange(int(_LAGS * bin_hz / F0_FLOOR_HZ) + 3) / (_LAGS * bin_hz)
    window_acf = np.exp(-((lags_s / WINDOW_SD_S) ** 2) / 4)
    return weights.astype(np.float32), window_acf.astype(np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_peaks(acf: Floats, lag_s: float, octaves: NDArray[np.float64], heights: NDArray[np.float64]) -> None:
    """Keep each frame's highest peaks. Column 0 stays free for the unvoiced candidate."""
    for frame in range(acf.shape[0]):
        for lag in range(int(1 / (F0_CEILING_HZ * lag_s)), acf.shape[1] - 1):
            before, peak, after = acf[frame, lag - 1], acf[frame, lag], acf[frame, lag + 1]
            if peak < 0.1 or peak <= before or peak < after:
                continue
            shift = 0.5 * (after - before) / (2 * peak - before - after)
            height = peak + 0.25 * (after - before) * shift
            if height > 1:  # Only a changing level can do that.
                height = 1 / height
            octave = -np.log2((lag + shift) * lag_s)
            worst, lowest = 0, height + _OCTAVE_COST * octave
            for slot in range(1, _CANDIDATES):
                score = heights[frame, slot] + _OCTAVE_COST * octaves[frame, slot]
                if score < lowest:
                    worst, lowest = slot, score
            if worst:
                octaves[frame, worst], heights[frame, worst] = octave, height


def _best_path(octaves: NDArray[np.float64], scores: NDArray[np.float64]) -> NDArray[np.intp]:
    path = np.zeros(len(scores), dtype=np.intp)
    _viterbi(octaves, scores.copy(), np.zeros(scores.shape, dtype=np.intp), path)
    return path


@njit(cache=True, nogil=True)
def _viterbi(
    octaves: NDArray[np.float64],
    totals: NDArray[np.float64],
    origins: NDArray[np.intp],
    path: NDArray[np.intp],
) -> None:
    last = len(path) - 1
    for frame in range(1, last + 1):
        for now in range(_CANDIDATES):
            best = -np.inf
            for then in range(_CANDIDATES):
                if now and then:
                    cost = _JUMP_COST * abs(octaves[frame, now] - octaves[frame - 1, then])
                else:
                    cost = _VOICING_COST if now != then else 0.0
                if totals[frame - 1, then] - cost > best:
                    best, origins[frame, now] = totals[frame - 1, then] - cost, then
            totals[frame, now] += best
    for now in range(_CANDIDATES):
        if totals[last, now] > totals[last, path[last]]:
            path[last] = now
    for frame in range(last, 0, -1):
        path[frame - 1] = origins[frame, path[frame]]
