"""How pitch and level move: range, drift, tremor, pitch period entropy and rhythm."""

from itertools import pairwise

import numpy as np
from scipy.fft import next_fast_len, rfft

from vfml.signals.arrays import Floats, runs
from vfml.signals.voice.cycles import Cycles
from vfml.signals.voice.pitch import Pitch
from vfml.signals.voice.summaries import LEAST_FRAMES, percentiles, summarise

_EDGES_HZ = (0.5, 2, 4, 8, 16, 32, 64)
RATES_HZ = tuple(f"{int(low)}to{high}" for low, high in pairwise(_EDGES_HZ))
"""The bands of modulation rate, as they are named. The first starts at 0.5 Hz."""

_TREMOR_HZ = (3.0, 15.0)
_TREMOR_BIN_HZ, _BAND_BIN_HZ = 0.25, 0.5
_ENTROPY_BINS, _ENTROPY_BIN_SEMITONES = 31, 0.1
_SYLLABLE = np.hanning(11) / 5  # smooths the level over 0.1 s; its sum is 1
_DB_PER_NEPER = 8.686


def pitch_contour(pitch: Pitch) -> dict[str, float]:
    """The level, spread and movement of f0 over voiced frames."""
    voiced = pitch.voiced
    # With too few voiced frames, one NaN stands for them, and makes every measure NaN.
    f0_hz = pitch.f0_hz[voiced] if np.count_nonzero(voiced) >= LEAST_FRAMES else np.array([np.nan])
    semitones = 12 * np.log2(f0_hz)
    centred = semitones - semitones.sum() / len(semitones)
    sd = np.sqrt(centred @ centred / len(centred))
    p05, p25, p50, p75, p95 = percentiles(semitones, 5, 25, 50, 75, 95)
    contour = 12 * np.log2(pitch.f0_hz)
    steps = np.abs(contour[1:] - contour[:-1])
    return {
        "f0_mean_hz": f0_hz.mean(),
        "f0_median_hz": 2 ** (p50 / 12),
        "f0_p05_hz": 2 ** (p05 / 12),
        "f0_p95_hz": 2 ** (p95 / 12),
        "f0_sd_semitones": sd,
        "f0_iqr_semitones": p75 - p25,
        "f0_range_semitones": p95 - p05,
        "f0_range_below_semitones": p50 - p05,
        "f0_range_above_semitones": p95 - p50,
        "f0_skew": (centred * centred) @ centred / len(centred) / (sd**3 + 1e-12),
        "f0_drift_semitones": drift(semitones),
    } | summarise(("f0_step{}_semitones",), steps[:, None], voiced[1:] & voiced[:-1], "mean p25 p50 p75 p95")


def level_contour(pitch: Pitch) -> dict[str, float]:
    """The spread and movement of the level, and the rhythm from the first sound to the last."""
    level_db, sounding = pitch.level_db[pitch.sounding], np.flatnonzero(pitch.sounding)
    span = slice(int(sounding[0]), int(sounding[-1]) + 1)
    p05, p25, p50, p75, p95 = percentiles(level_db, 5, 25, 50, 75, 95)
    duration_s = (span.stop - span.start) * pitch.hop_s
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
        "voice_breaks_per_s": len(runs(~pitch.voiced[span])) / duration_s,
    }


def tremor(pitch: Pitch) -> dict[str, float]:
    """The RMS modulation of f0 and amplitude by band, and the rate and peak extent of the strongest at 3 to 15 Hz."""
    measures: dict[str, float] = {}
    log_f0, log_amplitude = np.log(pitch.f0_hz), pitch.level_db / _DB_PER_NEPER
    for name, logarithm, keep in (("f0", log_f0, pitch.voiced), ("amplitude", log_amplitude, pitch.sounding)):
        rate_hz, extent, bands = np.nan, np.nan, [np.nan] * len(RATES_HZ)
        known = np.flatnonzero(keep)
        if len(known) * pitch.hop_s >= 1 / _TREMOR_HZ[0] / 2:  # half a period of the slowest tremor
            # A small change of the natural logarithm is a relative change. Gaps are bridged, and the trend removed.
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
    # Least squares by Gram-Schmidt: make the two predictors orthogonal, then take each out of `rest`.
    earlier -= last * (earlier @ last / (last @ last + 1e-12))
    for predictor in (last, earlier):
        rest -= predictor * (rest @ predictor / (predictor @ predictor + 1e-12))
    bins = (rest / _ENTROPY_BIN_SEMITONES + _ENTROPY_BINS / 2).clip(0, _ENTROPY_BINS - 1).astype(np.intp)
    counts = np.bincount(bins)
    shares = counts[counts > 0] / len(bins)
    return float(shares @ np.log(1 / shares) / np.log(_ENTROPY_BINS))


def modulation_power(contours: Floats, hop_s: float) -> Floats:
    """Each row's variance in the bands of ``RATES_HZ``, with shape (rows, bands)."""
    return _band_sums(*_spectrum(contours, hop_s, _BAND_BIN_HZ))


def drift(values: Floats) -> float:
    """The change from first to last of a straight line through the values."""
    if len(values) < LEAST_FRAMES:
        return np.nan
    position = np.arange(len(values)) - (len(values) - 1) / 2
    return float(position @ values / (position @ position) * (len(values) - 1))


def _spectrum(contours: Floats, hop_s: float, bin_hz: float) -> tuple[Floats, float]:
    """The variance of each contour (..., frames) in bins no wider than about `bin_hz`, and their true width."""
    count = contours.shape[-1]
    size = next_fast_len(max(count, round(1 / (bin_hz * hop_s))), real=True)
    window = np.sin((np.arange(count, dtype=contours.dtype) + 0.5) * (np.pi / count))
    power = np.abs(rfft((contours - contours.sum(axis=-1, keepdims=True) / count) * window, size)) ** 2
    return power * (4 / (count * size)), 1 / (size * hop_s)


def _band_sums(power: Floats, bin_hz: float) -> Floats:
    edges = [round(edge_hz / bin_hz) for edge_hz in _EDGES_HZ]
    return np.add.reduceat(power[..., : edges[-1]], edges[:-1], axis=-1)
