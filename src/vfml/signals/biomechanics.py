"""Per-cycle perturbation, vocal fold biomechanics and tremor, after Gómez-Vilda and colleagues."""

from dataclasses import replace

import numpy as np
import soxr

from vfml.signals.arrays import Float32s, Float64s, Floats, frames
from vfml.signals.voice.cycles import mark_cycles
from vfml.signals.voice.glottal import glottal_pulses, glottal_source
from vfml.signals.voice.pitch import track_pitch
from vfml.signals.voice.spectrogram import spectrogram

CYCLE_MEASURES = (
    "jitter_percent",
    "shimmer_percent",
    "body_mass_unbalance_percent",
    "body_stiffness_unbalance_percent",
    "cover_mass_unbalance_percent",
    "cover_stiffness_unbalance_percent",
    "tremor_5_8_hz_percent",
    "tremor_8_12_hz_percent",
)
LEAST_TREMOR_SPAN_S = 0.6
"""Three periods of the slowest tremor."""

# These numbers are our choices, not the papers'.
_PULSE_RATE_HZ, _PULSE_POINTS = 48_000, 256
_HARMONICS, _PADDING = 8, 4  # a pulse's spectrum is fitted up to this harmonic, at this many points for each
_FIT_STEPS, _DAMPING = 12, 1e-3
_TREMOR_GRID_HZ = 500
_BLOCK_CYCLES = 512  # bounds the memory of the fit


def cycle_measures(samples: Float32s, *, rate_hz: int) -> Float64s:
    """The `CYCLE_MEASURES` of each glottal cycle of a vowel, with shape (cycles, 8), and NaN across breaks."""
    cycles = mark_cycles(samples, rate_hz, track_pitch(spectrogram(samples, rate_hz)))
    source = glottal_source(samples, rate_hz)
    # One vocal tract for the whole vowel. Filters fitted frame by frame beat against a high f0, which reads as tremor.
    voiced = np.minimum(cycles.time_s / source.hop_s, len(source.tract) - 1).astype(int)
    tract = source.tract[voiced].mean(axis=0) if len(voiced) else np.ones(1)
    derivative = np.convolve(samples - samples.mean(), tract)[: len(samples)].astype(np.float32)
    derivative *= np.sign(derivative @ source.derivative)
    # Closure is a sharp dip. On a coarse grid its depth varies with where the samples fall, which reads as unbalance.
    fine = soxr.resample(derivative, rate_hz, _PULSE_RATE_HZ)
    pulses = glottal_pulses(replace(source, derivative=fine, rate_hz=_PULSE_RATE_HZ), cycles, _PULSE_POINTS)
    blocks = [slice(start, start + _BLOCK_CYCLES) for start in range(0, len(pulses) or 1, _BLOCK_CYCLES)]
    mechanics = np.hstack([fold_mechanics(pulses[block], cycles.period_s[block]) for block in blocks])
    amplitude = np.where(np.isfinite(cycles.period_s), cycles.amplitude, np.nan)
    unbalances = [unbalance_percent(series) for series in (cycles.period_s, amplitude, *mechanics)]
    body_stiffness = mechanics[1]
    tremors = [tremor_percent(body_stiffness, time_s=cycles.time_s, band_hz=band) for band in ((5, 8), (8, 12))]
    return np.column_stack([*unbalances, *tremors])


def unbalance_percent(values: Float64s) -> Float64s:
    """The absolute change from each value to the next, relative to their mean."""
    following = np.append(values[1:], np.nan)[: len(values)]
    return np.asarray(200 * np.abs(following - values) / (following + values))


def fold_mechanics(pulses: Floats, period_s: Float64s) -> Float64s:
    """Body mass, body stiffness, cover mass and cover stiffness of each pulse, as (4, marks).

    A pulse of the glottal source is measured from its value at closure, which makes it an arch. The half sine that
    best fits the arch stands for the body, and the rest for the cover. The source is uncalibrated, so only ratios
    between cycles have meaning.
    """
    points = pulses.shape[1]
    usable = np.isfinite(period_s) & (np.ptp(pulses, axis=1) > 0)
    arches = (pulses - pulses[:, :1])[usable].astype(float)
    half_sine = np.sin(np.pi * np.arange(points) / points)
    body = np.outer(arches @ half_sine / (half_sine @ half_sine), half_sine)

    mechanics = np.full((4, len(pulses)), np.nan)
    harmonic = np.arange(1, _HARMONICS * _PADDING + 1) / _PADDING
    for row, part in ((0, body), (2, arches - body)):
        part = part - part.mean(axis=1, keepdims=True)
        spectra = np.abs(np.fft.rfft(part, points * _PADDING))[:, 1 : len(harmonic) + 1] / points
        mass, stiffness, _ = fit_resonator(spectra, frequency=harmonic)
        # From harmonic numbers and Fourier coefficients to rad/s and the pulse's transform.
        mechanics[row, usable] = mass / (2 * np.pi)
        mechanics[row + 1, usable] = stiffness * 2 * np.pi / period_s[usable] ** 2
    return mechanics


def fit_resonator(amplitudes: Float64s, *, frequency: Float64s) -> tuple[Float64s, Float64s, Float64s]:
    """M, K and R of the power spectrum 1 / ((wM - K/w)^2 + R^2) for each row of `amplitudes`.

    Least squares on the amplitudes, which a null in the spectrum does not upset. It takes a fixed
    number of damped Gauss-Newton steps from the spectrum's centre, so that the answer is a smooth
    function of the pulse: unbalance is a small difference between two answers.
    """
    peak = amplitudes.max(axis=1, keepdims=True) + 1e-300
    target = amplitudes / peak
    power = target**2 + 1e-12
    log_centre = (power @ np.log(frequency)) / power.sum(axis=1)
    # The unknowns are the logarithms of M, K and R, as (rows, 3), which keeps them positive.
    logs = np.column_stack([-log_centre, log_centre, np.zeros(len(target))])
    for _ in range(_FIT_STEPS):
        mass, stiffness, loss = np.exp(logs).T[:, :, None]
        inertia, spring = mass * frequency, stiffness / frequency
        reactance = inertia - spring
        model = 1 / np.sqrt(reactance**2 + loss**2)
        terms = np.broadcast_arrays(-reactance * inertia, reactance * spring, -(loss**2))
        slopes = np.stack(terms, axis=1)  # the model's derivatives: (rows, 3, frequencies)
        slopes *= (model * model * model)[:, None]
        curvature = slopes @ slopes.mT + _DAMPING * np.eye(3)
        step = np.linalg.solve(curvature, slopes @ (target - model)[:, :, None])[:, :, 0]
        logs += step / np.maximum(1, 2 * np.abs(step).max(axis=1, keepdims=True))  # by no more than 0.5
    mass, stiffness, loss = (np.exp(logs) / peak).T
    return mass, stiffness, loss


def tremor_percent(values: Float64s, *, time_s: Float64s, band_hz: tuple[float, float]) -> Float64s:
    """The envelope of a per-cycle series within a band, relative to the series' mean.

    A sinusoidal modulation of 3% in the band reads 3. The band's edges are 1 Hz wide. The result
    is NaN where `values` is, and everywhere if they span under `LEAST_TREMOR_SPAN_S`.
    """
    envelope = np.full(len(values), np.nan)
    known = np.isfinite(values)
    times, series = time_s[known], values[known]
    if len(times) < 5 or times[-1] - times[0] < LEAST_TREMOR_SPAN_S:
        return envelope
    # One badly inverse-filtered cycle would otherwise ring through every band.
    local = np.median(frames(np.pad(series, 2, "edge"), size=5, hop=1), axis=1)
    series = np.where(np.abs(series - local) > 5 * np.median(np.abs(np.diff(series))), local, series)
    grid = np.arange(times[0], times[-1], 1 / _TREMOR_GRID_HZ)
    relative = np.interp(grid, times, series / series.mean() - 1)
    # Keeping only the band's positive frequencies, doubled, gives the analytic signal. Mirroring joins the ends.
    mirrored = np.concatenate([relative, relative[::-1]])
    frequency_hz = np.fft.fftfreq(len(mirrored), 1 / _TREMOR_GRID_HZ)
    inside_hz = np.minimum(frequency_hz - band_hz[0], band_hz[1] - frequency_hz)
    analytic = np.fft.ifft(np.fft.fft(mirrored) * 2 * np.clip(inside_hz + 0.5, 0, 1))
    envelope[known] = 100 * np.interp(times, grid, np.abs(analytic[: len(grid)]))
    return envelope
