"""The shape of the spectrum, its harmonics, and how both change. No measure depends on the gain."""

from functools import cache

import numpy as np
from scipy.fft import dct

from vfml.signals.arrays import Float32s, decibels, frames, in_blocks
from vfml.signals.voice.modulation import RATES_HZ, modulation_power
from vfml.signals.voice.pitch import Pitch
from vfml.signals.voice.spectrogram import Spectrogram, power_spectra
from vfml.signals.voice.summaries import numbered, summarise

MEL_BANDS = 26
BANDS = 13
"""Levels are given for pairs of mel bands."""

_LOWEST_HZ = 50.0
# Resamplers and recorders roll off above this share of the Nyquist frequency.
_HIGHEST_SHARE = 0.9
_SHORT_WINDOW_S, _SHORT_HOP_S = 0.02, 0.0075
_RUMBLE_BINS = 4
_REGIONS = 5
_SHAPE = ("centroid{}_hz", "alpha_ratio{}_db", "slope{}_db_per_octave", "flatness{}_db")
_HARMONICS = ("h1_h2{}_db", "h1_h3{}_db", "h2_h4{}_db", "richness{}_db", "subharmonic{}_db", "half_f0{}_db")
_MODULATION = tuple(f"region{region + 1}_modulation_{rate}hz_db" for rate in RATES_HZ for region in range(_REGIONS))
# Times these matrices, a row of mel levels gives MFCC 1 to 20, and its mean in each region.
_TO_MFCC = dct(np.eye(MEL_BANDS, dtype=np.float32), norm="ortho")[:, 1:21]
_TO_REGIONS = np.stack([part.mean(axis=1) for part in np.array_split(np.eye(MEL_BANDS), _REGIONS, axis=1)], axis=1)


@cache
def mel_bank(bins: int, bin_hz: float, groups: int = MEL_BANDS) -> Float32s:
    """Triangular filters of shape (bins, groups), from 50 Hz to 90% of the Nyquist frequency, summed into groups."""
    mel = np.log1p(np.arange(bins) * bin_hz / 700)
    top_hz = _HIGHEST_SHARE * (bins - 1) * bin_hz
    edges = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(top_hz / 700), MEL_BANDS + 2)
    bank = np.maximum(0, 1 - np.abs(mel[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    return np.stack([part.sum(axis=1) for part in np.array_split(bank, groups, axis=1)], axis=1).astype(np.float32)


def spectral_shape(spectra: Spectrogram, pitch: Pitch) -> dict[str, float]:
    """Band levels, MFCCs, broad shape and spectral flux, over the frames that are not pauses."""
    power, keep = spectra.power, pitch.sounding
    bank, averages, sums, slope, width_db = _shape_weights(power.shape[1], spectra.bin_hz)
    mel = power @ bank
    bands = mel[:, ::2] + mel[:, 1::2]  # (frames, BANDS)
    total, moment, low, high = (power @ sums).T
    total_db, mel_db, bands_db = decibels(total)[:, None], decibels(mel), decibels(bands)
    floors_db = in_blocks(lambda block: decibels(block) @ averages, power) - total_db
    shares_db, mfcc = bands_db - total_db, mel_db @ _TO_MFCC
    flatness_db = (floors_db - shares_db).sum(axis=1) / BANDS + width_db
    shape = np.stack((moment / total, decibels(high / low), floors_db @ slope, flatness_db), axis=1)
    flux = _flux(power[:, _RUMBLE_BINS:], total)
    return (
        summarise(_SHAPE, shape, keep, "mean sd")
        | summarise(numbered("band#{}_db", BANDS), shares_db, keep, "mean step")
        | summarise(numbered("band#_floor{}_db", BANDS), floors_db, keep, "mean")
        | summarise(numbered("band#{}_db", BANDS), bands_db - decibels(total[keep].mean()), keep, "p10 p90 attack")
        | summarise(numbered("mfcc#{}", 13), mfcc[:, :13], keep, "mean sd step")
        | summarise(numbered("mfcc#{}", 20)[13:], mfcc[:, 13:], keep, "mean")
        | summarise(("flux{}",), flux[:, None], keep[1:] & keep[:-1], "mean p10 p50 p90")
    )


def harmonic_levels(spectra: Spectrogram, pitch: Pitch) -> dict[str, float]:
    """Levels of the first harmonics against each other and against the points halfway between them."""
    last = spectra.power.shape[1] - 2
    f0_bins = np.where(pitch.voiced, pitch.f0_hz, 0) / spectra.bin_hz
    # The power at 0.5, 1, 1.5, ... 10 times f0, interpolated between bins: (frames, 20).
    position = np.minimum(f0_bins[:, None] * np.arange(0.5, 10.1, 0.5), last)
    rows, below = np.arange(len(position))[:, None], position.astype(np.intp)
    share = position - below
    power = spectra.power[rows, below] * (1 - share) + spectra.power[rows, below + 1] * share
    between, harmonics = power[:, ::2], power[:, 1::2]  # each (frames, 10), from f0 / 2 and from f0
    h1, h2, h3, h4 = harmonics[:, :4].T
    richness = harmonics[:, 1:].sum(axis=1) / h1
    subharmonic = between[:, 1:5].sum(axis=1) / harmonics[:, :5].sum(axis=1)
    ratios = (h1 / h2, h1 / h3, h2 / h4, richness, subharmonic, between[:, 0] / h1)
    return summarise(_HARMONICS, decibels(np.stack(ratios, axis=1)), pitch.voiced, "mean sd")


def fast_changes(samples: Float32s, rate_hz: int, pitch: Pitch) -> dict[str, float]:
    """What a 20 ms window sees and the long one smooths away: MFCC dynamics, and the modulation spectrum."""
    size, hop = round(_SHORT_WINDOW_S * rate_hz), round(_SHORT_HOP_S * rate_hz)
    window, bins, bin_hz = _hann(size), size // 2 + 1, rate_hz / size
    bank = mel_bank(bins, bin_hz)
    mel = in_blocks(lambda block: power_spectra(block, window) @ bank, frames(samples, size, hop))
    mel_db = decibels(mel + mel.max() * 1e-8)
    keep = pitch.sounding[pitch.frame_at((np.arange(len(mel)) * hop + size / 2) / rate_hz)]
    first, last = np.flatnonzero(keep)[[0, -1]]
    depth = modulation_power(mel_db[first : last + 1].T.copy(), hop / rate_hz).T @ _TO_REGIONS  # (rates, regions)
    dynamics = summarise(numbered("mfcc#_fast{}", 13), mel_db @ _TO_MFCC[:, :13], keep, "sd step")
    return dynamics | dict(zip(_MODULATION, np.sqrt(depth).ravel().tolist(), strict=True))


def _flux(power: Float32s, total: Float32s) -> Float32s:
    """The distance between neighbouring magnitude spectra, each scaled to length 1."""
    unit = power / total[:, None]
    np.sqrt(unit, out=unit)
    steps = unit[1:] - unit[:-1]
    return np.asarray(np.sqrt(np.vecdot(steps, steps)))


@cache
def _shape_weights(bins: int, bin_hz: float) -> tuple[Float32s, Float32s, Float32s, Float32s, float]:
    """What `spectral_shape` multiplies spectra with.

    In order: the mel bank; the weights that average each band; four columns that give the total power, its moment in
    Hz, and the power under and over 1 kHz; the weights that give the slope per octave of the bands' levels; and the
    bands' mean width in bins, in dB.
    """
    frequency_hz = np.arange(bins) * bin_hz
    inside = (frequency_hz >= _LOWEST_HZ) & (frequency_hz <= _HIGHEST_SHARE * frequency_hz[-1])
    low, high = inside & (frequency_hz < 1000), inside & (frequency_hz >= 1000) & (frequency_hz < 5000)
    sums = np.stack((inside, inside * frequency_hz, low, high), axis=1).astype(np.float32)
    widths = mel_bank(bins, bin_hz, BANDS).sum(axis=0)
    averages = mel_bank(bins, bin_hz, BANDS) / widths
    octaves = np.log2(frequency_hz @ averages)
    slope = (octaves - octaves.mean()) / (BANDS * octaves.var())
    return mel_bank(bins, bin_hz), averages, sums, slope.astype(np.float32), float(decibels(widths).mean())


@cache
def _hann(size: int) -> Float32s:
    return np.hanning(size).astype(np.float32)
