"""Cepstral peak prominence (Hillenbrand and Houde 1996), which needs no pitch track."""

from functools import cache

import numpy as np
from scipy.fft import irfft

from vfml.signals.arrays import Float32s, in_blocks
from vfml.signals.voice.spectrogram import Spectrogram

_TOP_HZ = 5000.0
_PEAK_RANGE_HZ = (60.0, 330.0)
_TREND_FROM_S = 0.001
_SMOOTHING_S = 0.001


def cepstral_peak_prominence(spectra: Spectrogram) -> Float32s:
    """Each frame's smoothed prominence (CPPS) and its unsmoothed one in dB, shape (frames, 2).

    The settings are those of the Acoustic Voice Quality Index in Praat: a band up to 5 kHz,
    pre-emphasis, smoothing over 1 ms of quefrency, a peak at 60 to 330 Hz, and a straight trend.
    """
    bins = min(round(_TOP_HZ / spectra.bin_hz) + 1, spectra.power.shape[1])
    step_s = 1 / (2 * (bins - 1) * spectra.bin_hz)  # of quefrency
    emphasis = np.sin(np.pi / 2 * (np.arange(bins, dtype=np.float32) + 1) / bins) ** 2
    width, first = round(_SMOOTHING_S / step_s), round(_TREND_FROM_S / step_s)
    # The peak's range, in steps from `first`.
    longest, shortest = (round(1 / (f0_hz * step_s)) - first for f0_hz in _PEAK_RANGE_HZ)

    def prominence(cepstrum: Float32s) -> Float32s:
        """The height of the peak above the trend, in power cepstra (frames, steps from `first`)."""
        level_db = 10 * np.log10(cepstrum + np.float32(1e-12))
        peak = shortest + level_db[:, shortest : longest + 1].argmax(axis=1)
        start_db, slope_db = (level_db @ _line_fit(level_db.shape[1])).T
        return np.asarray(level_db[np.arange(len(peak)), peak] - start_db - slope_db * peak)

    def smooth_and_plain(power: Float32s) -> Float32s:
        cepstrum = irfft(np.log(power[:, :bins] * emphasis))[:, first - width // 2 : bins] ** 2
        # A moving sum over `width` steps. The cepstrum starts half that early, so that the first sum is centred.
        size = cepstrum.shape[1] - width + 1
        smooth = cepstrum[:, :size].copy()
        for shift in range(1, width):
            smooth += cepstrum[:, shift : shift + size]
        return np.stack((prominence(smooth), prominence(cepstrum[:, width // 2 :])), axis=1)

    return in_blocks(smooth_and_plain, spectra.power)


@cache
def _line_fit(size: int) -> Float32s:
    """Times this matrix, a row gives its least-squares intercept and slope."""
    return np.linalg.pinv(np.vander(np.arange(size), 2, increasing=True)).T.astype(np.float32)
