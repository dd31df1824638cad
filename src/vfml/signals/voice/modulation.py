"""How pitch and level move: range, drift, tremor, pitch period entropy and rhythm."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len, rfft

from vfml.signals.arrays import runs
from vfml.signals.voice.cycles import Cycles
from vfml.signals.voice.pitch import Pitch
from vfml.signals.voice.summaries import LEAST_FRAMES, percentile, summarise

Series = NDArray[np.floating]

_EDGES_HZ = (0.5, 2, 4, 8, 16, 32, 64)
RATES_HZ = tuple(f"{int(low)}to{high}" for low, high in pairwise(_EDGES_HZ))
"""The bands of modulation rate, as they are named. The first starts at 0.5 Hz."""

_TREMOR_HZ = (3.0, 15.0)
_TREMOR_BIN_HZ, _BAND_BIN_HZ = 0.25, 0.5
_ENTROPY_BINS, _ENTROPY_BIN_SEMITONES = 31, 0.1
_PITCH = (
    *("f0_mean_hz", "f0_median_hz", "f0_p05_hz", "f0_p95_hz", "f0_sd_semitones", "f0_iqr_semitones"),
    *("f0_range_semitones", "f0_range_below_semitones", "f0_range_above_semitones", "f0_skew", "f0_drift_semitones"),
)
_SYLLABLE = np.hanning(11) / 5


def pitch_contour(pitch: Pitch) -> dict[str, float]:
    """The level, spread and movement of f0 over voiced frames."""
    voiced = pitch.voiced
    semitones = 12 * np.log2(pitch.f0_hz)
    values = [np.nan] * len(_PITCH)
    if len(known := semitones[voiced]) >= LEAST_FRAMES:
        ordered, centred = np.sort(known), known - known.sum() / len(known)
        sd = np.sqrt(centred @ centred / len(known))
        skew = (centred * centred) @ centred / len(known) / (sd**3 + 1e-12)
        p05, p25, p50, p75, p95 = (float(percentile(ordered, percent)) for percent in (5, 25, 50, 75, 95))
        values = [
            *(pitch.f0_hz[voiced].mean(), 2 ** (p50 / 12), 2 ** (p05 / 12), 2 ** (p95 / 12), sd, p75 - p25),
            *(p95 - p05, p50 - p05, p95 - p50, skew, drift(known)),
        ]
    steps = np.abs(semitones[1:] - semitones[:-1])[:, None]
    return dict(zip(_PITCH, values, strict=True)) | summarise(
        ("f0_step{}_semitones",), steps, voiced[1:] & voiced[:-1], "mean p25 p50 p75 p95"
    )


def level_contour(pitch: Pitch) -> dict[str, float]:
    """The spread and movement of the level, and the rhythm from the first sound to the last."""
    level_db, span = pitch.level_db[pitch.sounding], _span(pitch.sounding)
    ordered = np.sort(level_db)
    p05, p25, p50, p75, p95 = (float(percentile(ordered, percent)) for percent in (5, 25, 50, 75, 95))
    duration_s = (span.stop - span.start) * pitch.hop_s
    breaks = runs(~pitch.voiced[span])
    smooth = np.convolve(pitch.level_db[span], _SYLLABLE, "valid")
    peaks = np.count_nonzero((smooth[1:-1] > smooth[:-2]) & (smooth[1:-1] > smooth[2:]))
    return summarise(("level{}_db",), pitch.level_db[:, None], pitch.sounding, "sd step attack") | {
        "level_iqr_db": p75 - p25,
        "level_range_below_db": p50 - p05,
        "level_range_above_db": p95 - p50,
        "level_drift_db": drift(level_db),
        "level_peaks_per_s": peaks / duration_s,
        "unvoiced_percent": 100 - 100 * np.count_nonzero(pitch.voiced) / len(level_db),
        "pause_percent": 100 - 100 * len(level_db) / (span.stop - span.start),
        "voice_breaks_per_s": len(breaks) / duration_s,
    }


def tremor(pitch: Pitch) -> dict[str, float]:
    """The RMS modulation of f0 and amplitude by band, and the rate and peak extent of the strongest at 3 to 15 Hz."""
    measures: dict[str, float] = {}
    contours = (("f0", np.log(pitch.f0_hz), pitch.voiced), ("amplitude", pitch.level_db / 8.686, pitch.sounding))
    for name, logarithm, keep in contours:
        rate_hz, extent, bands = np.nan, np.nan, [np.nan] * len(RATES_HZ)
        if len(known := np.flatnonzero(keep)) * pitch.hop_s >= 1 / _TREMOR_HZ[0] / 2:
            percent = 100 * np.interp(np.arange(known[0], known[-1] + 1), known, logarithm[known])
            percent -= drift(percent) * np.arange(len(percent)) / (len(percent) - 1)
            power, bin_hz = _spectrum(percent, pitch.hop_s, _TREMOR_BIN_HZ)
            bands = np.sqrt(_band_sums(power, bin_hz)).tolist()
            low, high = (round(limit_hz / bin_hz) for limit_hz in _TREMOR_HZ)
            peak = low + int(power[low : high + 1].argmax())
            # Tremor wanders, and a short vowel widens its line.
            reach = round(max(1.0, 1.5 / (len(percent) * pitch.hop_s)) / bin_hz)
            rate_hz, extent = peak * bin_hz, np.sqrt(2 * power[max(peak - reach, 1) : peak + reach + 1].sum())
        measures |= {f"{name}_tremor_rate_hz": rate_hz, f"{name}_tremor_percent": extent}
        measures |= {f"{name}_modulation_{rate}hz_percent": band for rate, band in zip(RATES_HZ, bands, strict=True)}
    return measures


def pitch_period_entropy(cycles: Cycles) -> float:
    """Entropy, from 0 to 1, of the pitch changes that the last two cycles do not predict (Little et al. 2009)."""
    semitones = -12 * np.log2(cycles.period_s)
    usable = np.isfinite(semitones[2:] + semitones[1:-1] + semitones[:-2])
    if np.count_nonzero(usable) < LEAST_FRAMES:
        return np.nan
    centred = semitones - semitones[2:][usable].sum() / np.count_nonzero(usable)
    rest, last, earlier = centred[2:][usable], centred[1:-1][usable], centred[:-2][usable]
    earlier -= last * (earlier @ last / (last @ last + 1e-12))
    for known in (last, earlier):
        rest -= known * (rest @ known / (known @ known + 1e-12))
    bins = (rest / _ENTROPY_BIN_SEMITONES + _ENTROPY_BINS / 2).clip(0, _ENTROPY_BINS - 1).astype(np.intp)
    counts = np.bincount(bins)
    shares = counts[counts > 0] / len(bins)
    return float(shares @ np.log(1 / shares) / np.log(_ENTROPY_BINS))


def modulation_power(contours: Series, hop_s: float) -> Series:
    """Each row's variance in the bands of ``RATES_HZ``, with shape (rows, bands)."""
    return _band_sums(*_spectrum(contours, hop_s, _BAND_BIN_HZ))


def drift(values: Series) -> float:
    """The change from first to last of a straight line through the values."""
    if len(values) < LEAST_FRAMES:
        return np.nan
    position = np.arange(len(values)) - (len(values) - 1) / 2
    return float(position @ values / (position @ position) * (len(values) - 1))


def _span(keep: NDArray[np.bool_]) -> slice:
    return slice(int(keep.argmax()), len(keep) - int(keep[::-1].argmax()))


def _spectrum(contours: Series, hop_s: float, bin_hz: float) -> tuple[Series, float]:
    count = contours.shape[-1]
    size = next_fast_len(max(count, round(1 / (bin_hz * hop_s))), real=True)
    window = np.sin((np.arange(count, dtype=contours.dtype) + 0.5) * (np.pi / count))
    power = np.abs(rfft((contours - contours.sum(axis=-1, keepdims=True) / count) * window, size)) ** 2
    return power * (4 / (count * size)), 1 / (size * hop_s)


def _band_sums(power: Series, bin_hz: float) -> Series:
    edges = [round(edge_hz / bin_hz) for edge_hz in _EDGES_HZ]
    return np.add.reduceat(power[..., : edges[-1]], edges[:-1], axis=-1)
