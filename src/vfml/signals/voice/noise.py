"""Noise in the voice: harmonics-to-noise ratios, the noise spectrum, and glottal-to-noise excitation."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.fft import ifft, rfft

from vfml.signals.voice.glottal import GlottalSource
from vfml.signals.voice.modulation import drift
from vfml.signals.voice.pitch import Pitch
from vfml.signals.voice.spectral import BANDS, mel_bank
from vfml.signals.voice.spectrogram import Floats, Spectrogram, frames, in_blocks
from vfml.signals.voice.summaries import LEAST_FRAMES, decibels, numbered, summarise

_HNR_BANDS = 8
# The ratio stays between -10 and 60 dB: a frame is too short to tell more.
_CORRELATION_LIMITS = (1 / 11, 1 - 1e-6)
_EXCITATION_S = 0.04
_GNE_PAIRS = np.array([[0, 1, 2, 0, 1, 0], [1, 2, 3, 2, 3, 3]])
_GNE = tuple(f"gne_bands{low + 1}{high + 1}{{}}" for low, high in zip(*_GNE_PAIRS, strict=True))


def harmonics_to_noise(spectra: Spectrogram, rest: Spectrogram, pitch: Pitch) -> dict[str, float]:
    """Ratios from the likeness of neighbouring cycles (Boersma 1993). ``rest`` holds the signal's aperiodic part."""
    weights = _weights(spectra.power.shape[1], spectra.bin_hz)
    whole, noise = spectra.power @ weights, rest.power @ weights / 2
    correlation = (1 - noise[:, : _HNR_BANDS + 1] / whole[:, : _HNR_BANDS + 1]).clip(*_CORRELATION_LIMITS)
    ratios_db, voiced = decibels(correlation / (1 - correlation)), pitch.voiced
    levels_db = decibels(noise[:, -BANDS:] / whole[:, :1] + 1e-12)
    # A voice without any periodic part is all noise, and still has a noise spectrum.
    noisy = voiced if np.count_nonzero(voiced) >= LEAST_FRAMES else pitch.sounding
    return (
        summarise(("hnr{}_db",), ratios_db[:, :1], voiced, "mean sd p10 p90")
        | {"hnr_drift_db": drift(ratios_db[voiced, 0])}
        | summarise(numbered("hnr_band#{}_db", _HNR_BANDS), ratios_db[:, 1:], voiced, "mean sd p90")
        | summarise(numbered("noise#{}_db", BANDS), levels_db, noisy, "p10 p90")
    )


def excitation_noise(source: GlottalSource, pitch: Pitch) -> dict[str, float]:
    """Glottal-to-noise excitation (Michaelis et al. 1997), and how much the excitation looks like sharp pulses.

    A closure excites all frequencies at once, so the envelopes of separate bands rise and fall together. Those of
    turbulence do not. The four bands are 37.5% of the Nyquist frequency wide and overlap by half.
    """
    size = round(_EXCITATION_S * source.rate_hz)
    bands, taper = _gne_bands(size)
    low, high = _GNE_PAIRS

    def measure(block: Floats) -> Floats:
        envelopes = np.abs(ifft(rfft(block).take(bands, axis=1) * taper, overwrite_x=True))
        envelopes -= envelopes.sum(axis=2, keepdims=True) / len(taper)
        products = np.vecdot(envelopes[:, :, None], envelopes[:, None])
        lengths = np.sqrt(products.diagonal(axis1=1, axis2=2)) + 1e-15
        squares = block * block
        power = np.vecdot(block, block) / size + 1e-15
        values = np.empty((len(block), 9), dtype=np.float32)
        values[:, :6] = (products / lengths[:, :, None] / lengths[:, None])[:, low, high]
        values[:, 6] = values[:, 3:6].max(axis=1)
        values[:, 7] = np.vecdot(squares, block) / size / power**1.5
        values[:, 8] = decibels(np.vecdot(squares, squares) / size / power**2 + 1e-3)
        return values

    values = in_blocks(measure, frames(source.excitation, size, size))
    at = pitch.frame_at((np.arange(len(values)) + 0.5) * (size / source.rate_hz))
    return (
        summarise(_GNE, values[:, :6], pitch.sounding[at], "mean")
        | summarise(("gne{}",), values[:, 6:7], pitch.sounding[at], "mean sd p90")
        | summarise(("excitation_skew{}", "excitation_kurtosis{}_db"), values[:, 7:], pitch.voiced[at], "mean sd")
    )


@cache
def _gne_bands(size: int) -> tuple[NDArray[np.intp], Floats]:
    width = size * 3 // 32 * 2
    return np.arange(4)[:, None] * (width // 2) + np.arange(width), np.hanning(width).astype(np.float32)


@cache
def _weights(bins: int, bin_hz: float) -> Floats:
    """Columns: everything above the rumble, the ratio's bands, the noise spectrum's bands."""
    whole = (np.arange(bins) * bin_hz > 45).astype(np.float32)
    return np.column_stack((whole, mel_bank(bins, bin_hz, _HNR_BANDS), mel_bank(bins, bin_hz, BANDS)))
