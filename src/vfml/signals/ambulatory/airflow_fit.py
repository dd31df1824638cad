"""Fitting Q1 to Q5: the flow from the neck is made to match oral airflow with its first formant taken out."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from vfml.signals.ambulatory.airflow import (
    AIRFLOW_MEASURES,
    Airflow,
    FlowFilter,
    Neck,
    band,
    filter_grid,
    inverse_filter,
    measure_airflow,
)
from vfml.signals.ambulatory.airway import Q_LIMITS, Airway, Spectrum
from vfml.signals.ambulatory.calibration import PoorCalibration
from vfml.signals.ambulatory.frames import UNVOICED, VOICED, Frames, measure_frames
from vfml.signals.ambulatory.source import FRAME_S, Signal, frame_starts, full_scale
from vfml.signals.arrays import Float32s, Float64s, Floats, runs

# These choices are ours, and have been tried on simulated speakers only.
F1_HZ = np.arange(250.0, 1101.0, 2.0)  # the candidates for the first formant
F1_BANDWIDTH_HZ = 70.0
# Sound takes about half a millisecond from the glottis to the mask; amplifiers add their own delays.
DELAYS_S = np.arange(-1.0, 2.001, 0.05) / 1000
DELAY_LIMITS_MS = (-1.5, 2.5)  # within which the best of those are refined
GRID_POINTS, REFINED_POINTS = 7, 5  # values tried for each of Q4 and Q5; how many of the best points are refined
VOWEL_S = (0.3, 1.5)  # the shortest and the longest stretch that is fitted
MOST_VOWELS = 9
MOST_UNSTEADINESS = 3  # relative to the steadiest vowel
OPEN_VOWEL_SHARE = 0.75  # of the highest first formant among the vowels
HARMONIC_FLOOR = 0.003  # of the strongest harmonic's amplitude
# A vowel has a handful of harmonics in the band. This pull of log Q1 to Q5 toward 0 settles what they leave open.
PULL, PULL_FACTORS = 0.04, (1, 1, 1, 2.5, 2.5)
MOST_ERROR = 0.3


@dataclass(frozen=True)
class NeckFit:
    """What `fit_neck` found. ``delay_s`` is how much later the oral channel comes."""

    neck: Neck
    f1_hz: float
    delay_s: float
    error: float
    """RMS difference between the two flows, over the RMS of the reference."""
    vowel_s: tuple[float, float]
    """The steadiest of the vowels that were fitted, to which ``f1_hz`` belongs."""
    n_vowels: int


@dataclass(frozen=True)
class Comparison:
    """From oral airflow, then from the neck: the measures throughout, and 50 ms of flow within the fitted vowel."""

    measures: tuple[Airflow, Airflow]
    flows: tuple[Float32s, Float32s]
    rate_hz: float


class _Solution(NamedTuple):
    """Ordered by cost."""

    cost: float
    polarity: int
    parameters: list[float]
    """Q1 to Q5, then the delay in ms."""


def cancel_formant(hz: Floats, f1_hz: float) -> Spectrum:
    """The pair of zeros that takes one formant out of oral airflow, with a gain of 1 at 0 Hz."""
    zero, s = 2j * np.pi * f1_hz - np.pi * F1_BANDWIDTH_HZ, 2j * np.pi * hz
    return np.asarray((s - zero) * (s - np.conj(zero)) / np.abs(zero) ** 2)


def oral_filter(fit: NeckFit, rate_hz: int, flow_full_scale_ml_per_s: float, f1_hz: float | None = None) -> FlowFilter:
    """From oral airflow to the reference glottal flow, in step with the flow from the neck."""
    hz = filter_grid(rate_hz)
    response = cancel_formant(hz, f1_hz or fit.f1_hz) * np.exp(2j * np.pi * hz * fit.delay_s)
    return FlowFilter.of(response * flow_full_scale_ml_per_s, rate_hz)


def first_formant_hz(oral: Signal, first_frame: int, stop_frame: int) -> float:
    """The formant whose removal leaves the least ripple: the flow with the least total variation in its slope."""
    starts = frame_starts(first_frame, stop_frame + 1, oral.rate_hz)
    samples = oral.read(int(starts[0]), int(starts[-1])).astype(float)
    hz = np.fft.rfftfreq(len(samples), 1 / oral.rate_hz)
    hz = hz[hz < 2000]  # beyond the band; fewer bins make each candidate cheaper
    flow = np.fft.rfft((samples - samples.mean()) * np.hanning(len(samples)))[: len(hz)] * band(hz)
    # The zero pair is a quadratic in s, so each candidate is a sum of the same three derivatives.
    s = 2j * np.pi * hz
    slope, bend, jerk = np.fft.irfft([flow * s, flow * s**2, flow * s**3])
    sizes = (2 * np.pi * F1_HZ) ** 2 + (np.pi * F1_BANDWIDTH_HZ) ** 2
    ripple = [np.abs(slope + (2 * np.pi * F1_BANDWIDTH_HZ * bend + jerk) / size).sum() for size in sizes]
    return float(F1_HZ[np.argmin(ripple)])


def fit_neck(
    acceleration: Signal, oral: Signal, *, acc_full_scale_cm_per_s2: float, flow_full_scale_ml_per_s: float
) -> NeckFit:
    """Fit one person's Q values on the steady, open vowels in two synchronous signals. Raises `PoorCalibration`.

    The inverse filter is linear in Q1 to Q3, so those are solved for exactly at each point of a grid over Q4, Q5 and
    the delay between the channels. The best points are then refined together. The sensor's polarity is found too.
    """
    from scipy.optimize import least_squares

    stretches = _steady_stretches(measure_frames(acceleration))
    formants_hz = {stretch: first_formant_hz(oral, *stretch) for stretch in stretches}
    # In a close vowel the formant lies on the strongest harmonics, and a small error in it spoils the reference.
    least_f1_hz = OPEN_VOWEL_SHARE * max(formants_hz.values())
    vowels = [(*stretch, f1_hz) for stretch, f1_hz in formants_hz.items() if f1_hz >= least_f1_hz]
    scales = acc_full_scale_cm_per_s2, flow_full_scale_ml_per_s
    hz, measured, reference = np.hstack([_harmonics((acceleration, oral), scales, *vowel) for vowel in vowels])
    hz = hz.real
    # Fitting the flow's slope would weigh MFDR alone, and fitting the flow AC flow alone; this lies between.
    weight = np.sqrt(hz)
    measured, reference = measured * weight, reference * weight
    size, airway = np.linalg.norm(reference), Airway(hz)

    def misfit(parameters: Float64s, polarity: int) -> Float64s:
        """The difference of the two flows at each harmonic, with real and imaginary parts in turn."""
        *q, delay_ms = parameters
        flow = polarity * airway.inverse(tuple(q)) * measured
        return np.asarray((flow - reference * np.exp(2j * np.pi * hz * delay_ms / 1000)).view(float) / size)

    def residuals(parameters: Float64s, polarity: int) -> Float64s:
        return np.append(misfit(parameters, polarity), PULL * np.log(parameters[:-1]) * PULL_FACTORS)

    bounds = np.transpose([*Q_LIMITS, DELAY_LIMITS_MS])
    refined = []
    for start in sorted(_grid_solutions(airway, measured, reference))[:REFINED_POINTS]:
        result = least_squares(residuals, start.parameters, bounds=bounds, args=(start.polarity,))
        refined.append(_Solution(result.cost, start.polarity, result.x.tolist()))
    best = min(refined)

    unweighted = misfit(np.array(best.parameters), best.polarity).view(complex) * size / weight
    error = float(np.linalg.norm(unweighted) / np.linalg.norm(reference / weight))
    if error > MOST_ERROR:
        raise PoorCalibration(f"the two flows differ by {error:.0%} after the fit, and the limit is {MOST_ERROR:.0%}")
    *q, delay_ms = best.parameters
    neck = Neck(tuple(q), best.polarity * acc_full_scale_cm_per_s2)
    first, stop, f1_hz = vowels[0]
    return NeckFit(neck, f1_hz, delay_ms / 1000, error, (first * FRAME_S, stop * FRAME_S), len(vowels))


def _grid_solutions(airway: Airway, measured: Spectrum, reference: Spectrum) -> list[_Solution]:
    """For each point of a grid over Q4 and Q5: the best polarity and delay, with Q1 to Q3 by linear least squares."""
    low, high = np.transpose(Q_LIMITS)
    candidates = list(product((1, -1), DELAYS_S))
    delayed = reference * np.exp(2j * np.pi * airway.hz * DELAYS_S[:, None])
    targets = np.concatenate([delayed, -delayed])  # (candidates, harmonics)
    solutions = []
    for q4, q5 in product(*np.linspace(low[3:], high[3:], GRID_POINTS).T):
        terms = airway.inverse_terms(q4, q5) * measured
        # Seen as floats, each harmonic gives two real equations.
        design = terms[1:].view(float)  # (3, equations)
        wanted = (targets - terms[0]).view(float)  # (candidates, equations)
        skin_q = np.clip(np.linalg.lstsq(design.T, wanted.T)[0].T, low[:3], high[:3])  # (candidates, 3)
        errors = np.linalg.norm(skin_q @ design - wanted, axis=1)
        best = errors.argmin()
        polarity, delay_s = candidates[best]
        solutions.append(_Solution(errors[best], polarity, [*skin_q[best], q4, q5, 1000 * delay_s]))
    return solutions


def _harmonics(
    signals: tuple[Signal, Signal], scales: tuple[float, float], first: int, stop: int, f1_hz: float
) -> Spectrum:
    """(3, harmonics) of one vowel: frequency, acceleration and reference flow. Soft and loud vowels weigh alike."""
    start, end = frame_starts(first, stop + 1, signals[0].rate_hz)[[0, -1]]
    hz = np.fft.rfftfreq(end - start, 1 / signals[0].rate_hz)

    def spectrum(signal: Signal, scale: float) -> Spectrum:
        samples = signal.read(start, end)
        tapered = (samples - samples.mean(dtype=float)) * np.hanning(len(samples)) * scale / full_scale(samples)
        return np.asarray(np.fft.rfft(tapered) * band(hz))

    acceleration, oral = map(spectrum, signals, scales)
    reference = np.multiply(oral, cancel_formant(hz, f1_hz))
    size = np.linalg.norm(reference)
    if size == 0:
        raise PoorCalibration("the airflow channel is silent during a vowel")
    # Between the harmonics there is only noise, and a fit to noise shrinks the filter's gain.
    kept = np.abs(reference) > HARMONIC_FLOOR * np.abs(reference).max()
    return np.array([hz, acceleration / size, reference / size])[:, kept]


def compare_flows(acceleration: Signal, oral: Signal, fit: NeckFit, flow_full_scale_ml_per_s: float) -> Comparison:
    """Both flows over a whole laboratory recording. Each voiced stretch of oral airflow gets its own first formant."""
    frames, rate_hz = measure_frames(acceleration), acceleration.rate_hz
    # Whatever is periodic counts: a sustained vowel can be steadier than the limits for daily speech allow.
    frames.state[frames.rows] = VOICED
    parts = []
    for first, stop in runs(frames.voiced):
        state = np.full(len(frames), UNVOICED, np.uint8)
        state[first:stop] = VOICED
        stretch_filter = oral_filter(fit, rate_hz, flow_full_scale_ml_per_s, first_formant_hz(oral, first, stop))
        parts.append(measure_airflow(oral, replace(frames, state=state), stretch_filter))
    measures = {name: np.concatenate([part.measures[name] for part in parts]) for name in AIRFLOW_MEASURES}
    reference = Airflow(np.concatenate([part.steps for part in parts]), measures)
    neck, mouth = inverse_filter(fit.neck, rate_hz), oral_filter(fit, rate_hz, flow_full_scale_ml_per_s)
    start = round(sum(fit.vowel_s) / 2 * neck.flow_rate_hz)
    stop = start + round(FRAME_S * neck.flow_rate_hz)
    flows = mouth.apply(oral, start, stop)[0], neck.apply(acceleration, start, stop)[0]
    return Comparison((reference, measure_airflow(acceleration, frames, neck)), flows, neck.flow_rate_hz)


def _steady_stretches(frames: Frames) -> list[tuple[int, int]]:
    """First and stop frame of the stretch whose pitch and level vary least in each long vowel; the steadiest first."""
    f0_hz = np.asarray(frames.columns()["f0_hz"], float)
    shortest, longest = (round(seconds / FRAME_S) for seconds in VOWEL_S)
    unsteadiness = {}
    for start, stop in runs(np.isfinite(f0_hz)).tolist():
        length = min(stop - start - 2, longest)  # the frames of onset and offset are left out
        if length < shortest:
            continue
        parts = [slice(first, first + length) for first in range(start + 1, stop - length)]
        # The SDs of log f0 and of log10 amplitude. The constant lets length decide between very steady vowels.
        spreads = [np.log(f0_hz[part]).std() + frames.level_db[part].std() / 20 + 0.01 for part in parts]
        steadiest = parts[np.argmin(spreads)]
        unsteadiness[steadiest.start, steadiest.stop] = min(spreads) / length
    if not unsteadiness:
        raise PoorCalibration(f"it holds no vowel of {VOWEL_S[0] + 2 * FRAME_S:g} s or more")
    limit = MOST_UNSTEADINESS * min(unsteadiness.values())
    steady = [stretch for stretch, value in unsteadiness.items() if value <= limit]
    return sorted(steady, key=lambda stretch: unsteadiness[stretch])[:MOST_VOWELS]
