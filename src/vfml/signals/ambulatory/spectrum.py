"""The spectral half of the frame measures: tilt, H1-H2, LH ratio and cepstral peak prominence."""

import numpy as np

from vfml.signals.ambulatory.periodicity import kernel, vertex
from vfml.signals.arrays import Float32s, Float64s, Indices

N_FFT = 1024
N_HARMONICS = 8
_OCTAVES = np.log2(np.arange(1, N_HARMONICS + 1))  # of each harmonic above the first
LH_SPLIT_HZ = 2000.0
CEPSTRAL_F0_HZ = (70.0, 1000.0)
DB_PER_NEPER = 10 / np.log(10)
# Far below the quantisation noise of any recorder; it keeps the logarithm of an exact zero finite.
FLOOR = np.float32(1e-30)
_TILT, _H1_H2, _LH_RATIO, _CPP = range(4)  # the columns that the kernels fill


@kernel
def _power(parts: Float32s, split: int, band: int, power: Float32s, out: Float64s) -> None:
    """Square interleaved real and imaginary parts, and take the LH ratio on the way."""
    for row in range(parts.shape[0]):
        z, p = parts[row], power[row]
        for k in range(p.size):
            p[k] = z[2 * k] * z[2 * k] + z[2 * k + 1] * z[2 * k + 1] + FLOOR
        below = above = np.float32(0)
        for k in range(split):
            below += p[k]
        upper = p[split:band]
        for k in range(upper.size):
            above += upper[k]
        out[row, _LH_RATIO] = DB_PER_NEPER * np.log(below / above)


@kernel
def _harmonics(log_power: Float32s, spacing: Float64s, band: int, out: Float64s) -> None:
    """Tilt and H1-H2 from the highest point within a quarter of f0 of each harmonic."""
    for row in range(log_power.shape[0]):
        p = log_power[row]
        n = sum_x = sum_y = sum_xx = sum_xy = first = 0.0
        out[row, _H1_H2] = np.nan
        for k in range(1, N_HARMONICS + 1):
            low, high = int((k - 0.25) * spacing[row]) + 1, int((k + 0.25) * spacing[row]) + 1
            if high >= band:
                break
            top, highest = low, p[low]
            for i in range(low, high):
                if p[i] > highest:
                    top, highest = i, p[i]
            level = DB_PER_NEPER * vertex(float(p[top - 1]), float(p[top]), float(p[top + 1]))[1]
            if k == 1:
                first = level
            elif k == 2:
                out[row, _H1_H2] = first - level
            octave = _OCTAVES[k - 1]
            n += 1
            sum_x += octave
            sum_y += level
            sum_xx += octave * octave
            sum_xy += octave * level
        out[row, _TILT] = (n * sum_xy - sum_x * sum_y) / (n * sum_xx - sum_x * sum_x)


@kernel
def _prominence(log_cepstrum: Float32s, peaks: Indices, out: Float64s) -> None:
    """Height of each row's peak over the row's least-squares line."""
    n = log_cepstrum.shape[1]
    middle = np.float32((n - 1) / 2)
    for row in range(log_cepstrum.shape[0]):
        c = log_cepstrum[row]
        total = moment = np.float32(0)
        for q in range(n):
            total += c[q]
            moment += c[q] * (np.float32(np.int32(q)) - middle)
        line = total / n + moment * 12 / (n * (n * n - 1.0)) * (peaks[row] - middle)
        out[row, _CPP] = DB_PER_NEPER * (c[peaks[row]] - line)


def spectral_measures(windowed: Float32s, f0_hz: Float64s, *, rate_hz: int, band_hz: float | None = None) -> Float64s:
    """Columns: tilt in dB/octave, H1-H2, LH ratio and CPP in dB, for rows of ``N_FFT`` samples.

    With ``band_hz``, nothing above that frequency has any effect: that is where recorders with
    different sample rates differ.
    """
    from scipy import fft

    bin_hz, n_bins = rate_hz / N_FFT, N_FFT // 2 + 1
    band = n_bins if band_hz is None else min(n_bins, int(band_hz / bin_hz))
    out = np.empty((len(windowed), 4))
    power = np.empty((len(windowed), n_bins), np.float32)
    _power(fft.rfft(windowed).view(np.float32), int(np.ceil(LH_SPLIT_HZ / bin_hz)), band, power, out)
    np.log(power, out=power)
    _harmonics(power, f0_hz / bin_hz, band, out)
    if band < n_bins:
        # The mean of the band's top eighth stands in above it, so that the cepstrum sees no step.
        power[:, band:] = power[:, band - band // 8 : band].mean(axis=1, keepdims=True)
    # The inverse FFT of a real, even spectrum is a type 1 cosine transform.
    shortest, longest = int(np.ceil(rate_hz / CEPSTRAL_F0_HZ[1])), int(rate_hz / CEPSTRAL_F0_HZ[0])
    cepstrum = np.square(fft.dct(power, type=1, overwrite_x=True)[:, shortest:])
    cepstrum += FLOOR
    peaks = cepstrum[:, : longest - shortest + 1].argmax(axis=1)
    _prominence(np.log(cepstrum, out=cepstrum), peaks, out)
    return out
