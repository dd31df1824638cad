"""Fitting Q1 to Q5: the flow from the neck is made to match oral airflow with its first formant taken out."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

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
from vfml.signals.arrays import runs

F1_HZ = np.arange(250.0, 1101.0, 2.0)
F1_BANDWIDTH_HZ = 70.0
# Sound takes about half a millisecond from the glottis to the mask; amplifiers add their own delays.
DELAYS_S = np.arange(-1.0, 2.001, 0.05) / 1000
VOWEL_S = (0.3, 1.5)
MOST_VOWELS = 9
OPEN_VOWEL_SHARE = 0.75
HARMONIC_FLOOR = 0.003
# A vowel has a handful of harmonics in the band. This pull toward Q = 1 settles what they leave open.
PULL = 0.04
MOST_ERROR = 0.3


@dataclass(frozen=True)
class NeckFit:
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
    flows: tuple[NDArray[np.float32], NDArray[np.float32]]
    rate_hz: float


def cancel_formant(hz: NDArray[np.floating], f1_hz: float) -> Spectrum:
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
    hz = hz[hz < 2000]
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

    vowels = [
        (first, stop, first_formant_hz(oral, first, stop)) for first, stop in _steady(measure_frames(acceleration))
    ]
    # In a close vowel the formant lies on the strongest harmonics, and a small error in it spoils the reference.
    vowels = [vowel for vowel in vowels if vowel[2] >= OPEN_VOWEL_SHARE * max(f1_hz for *_, f1_hz in vowels)]
    scales = acc_full_scale_cm_per_s2, flow_full_scale_ml_per_s
    hz, measured, reference = np.hstack([_spectra((acceleration, oral), scales, *vowel) for vowel in vowels])
    # Fitting the flow's slope would weigh MFDR alone, and fitting the flow AC flow alone; this lies between.
    hz = hz.real
    weight = np.sqrt(hz)
    measured, reference = measured * weight, reference * weight
    size = np.linalg.norm(reference)
    airway, (low, high) = Airway(hz), np.array(Q_LIMITS).T

    shifted = reference * np.exp(2j * np.pi * hz * DELAYS_S[:, None])
    targets = np.concatenate([shifted, -shifted])
    starts = []
    for q4, q5 in product(np.linspace(low[3], high[3], 7), repeat=2):
        terms = airway.inverse_terms(q4, q5) * measured
        design, wanted = terms[1:].view(float), (targets - terms[0]).view(float)
        skin = np.clip(np.linalg.lstsq(design.T, wanted.T)[0].T, low[:3], high[:3])
        errors = np.linalg.norm(skin @ design - wanted, axis=1)
        best = int(errors.argmin())
        starts.append(
            (errors[best], best < len(DELAYS_S), [*skin[best], q4, q5, 1000 * DELAYS_S[best % len(DELAYS_S)]])
        )

    def misfit(x: NDArray[np.float64], sign: int) -> NDArray[np.float64]:
        flow = sign * airway.inverse(tuple(x[:5])) * measured
        return np.asarray((flow - reference * np.exp(2j * np.pi * hz * x[5] / 1000)).view(float) / size)

    def cost(x: NDArray[np.float64], sign: int) -> NDArray[np.float64]:
        return np.append(misfit(x, sign), PULL * np.log(x[:5]) * [1, 1, 1, 2.5, 2.5])

    fits = []
    for _, upright, x in sorted(starts)[:5]:
        sign = 1 if upright else -1
        found = least_squares(cost, x, bounds=([*low, -1.5], [*high, 2.5]), args=(sign,))
        fits.append((found.cost, sign, found.x.tolist()))
    _, sign, x = min(fits)
    error = np.linalg.norm(misfit(np.array(x), sign).view(complex) * size / weight) / np.linalg.norm(reference / weight)
    if error > MOST_ERROR:
        raise PoorCalibration(f"the two flows differ by {error:.0%} after the fit, and the limit is {MOST_ERROR:.0%}")
    neck = Neck(tuple(x[:5]), sign * acc_full_scale_cm_per_s2)
    first, stop, f1_hz = vowels[0]
    return NeckFit(neck, f1_hz, x[5] / 1000, float(error), (first * FRAME_S, stop * FRAME_S), len(vowels))


def _spectra(
    signals: tuple[Signal, Signal], scales: tuple[float, float], first: int, stop: int, f1_hz: float
) -> Spectrum:
    """Rows: frequency, acceleration and reference flow, at one vowel's harmonics. Soft and loud vowels weigh alike."""
    start, end = frame_starts(first, stop + 1, signals[0].rate_hz)[[0, -1]]
    hz, spectra = np.fft.rfftfreq(end - start, 1 / signals[0].rate_hz), []
    for signal, scale in zip(signals, scales, strict=True):
        samples = signal.read(start, end)
        tapered = (samples - samples.mean(dtype=float)) * np.hanning(len(samples)) * scale / full_scale(samples)
        spectra.append(np.fft.rfft(tapered) * band(hz))
    reference = np.multiply(spectra[1], cancel_formant(hz, f1_hz))
    if not (size := np.linalg.norm(reference)):
        raise PoorCalibration("the airflow channel is silent during a vowel")
    # Between the harmonics there is only noise, and a fit to noise shrinks the filter's gain.
    kept = np.abs(reference) > HARMONIC_FLOOR * np.abs(reference).max()
    return np.array([hz, spectra[0] / size, reference / size])[:, kept]


def compare_flows(acceleration: Signal, oral: Signal, fit: NeckFit, flow_full_scale_ml_per_s: float) -> Comparison:
    """Both flows over a whole laboratory recording. Each voiced stretch of oral airflow gets its own first formant."""
    frames, rate_hz = measure_frames(acceleration), acceleration.rate_hz
    # Whatever is periodic counts: a sustained vowel can be steadier than the limits for daily speech allow.
    frames.state[frames.rows] = VOICED
    parts = []
    for first, stop in runs(frames.voiced):
        state = np.full(len(frames), UNVOICED, np.uint8)
        state[first:stop] = VOICED
        own = oral_filter(fit, rate_hz, flow_full_scale_ml_per_s, first_formant_hz(oral, first, stop))
        parts.append(measure_airflow(oral, replace(frames, state=state), own))
    measures = {name: np.concatenate([part.measures[name] for part in parts]) for name in AIRFLOW_MEASURES}
    reference = Airflow(np.concatenate([part.steps for part in parts]), measures)
    neck, mouth = inverse_filter(fit.neck, rate_hz), oral_filter(fit, rate_hz, flow_full_scale_ml_per_s)
    start = round(sum(fit.vowel_s) / 2 * neck.flow_rate_hz)
    stop = start + round(FRAME_S * neck.flow_rate_hz)
    flows = mouth.apply(oral, start, stop)[0], neck.apply(acceleration, start, stop)[0]
    return Comparison((reference, measure_airflow(acceleration, frames, neck)), flows, neck.flow_rate_hz)


def _steady(frames: Frames) -> list[tuple[int, int]]:
    """From each long run of periodic frames, the stretch whose pitch and level vary least; the steadiest first."""
    f0_hz = np.asarray(frames.columns()["f0_hz"], float)
    least, most = (round(seconds / FRAME_S) for seconds in VOWEL_S)
    vowels = []
    for start, stop in runs(np.isfinite(f0_hz)):
        if (length := int(min(stop - start - 2, most))) >= least:
            parts = [slice(first, first + length) for first in range(start + 1, stop - length)]
            unsteady = [np.log(f0_hz[part]).std() + frames.level_db[part].std() / 20 + 0.01 for part in parts]
            vowels.append((min(unsteady) / length, parts[int(np.argmin(unsteady))]))
    if not vowels:
        raise PoorCalibration(f"it holds no vowel of {VOWEL_S[0] + 2 * FRAME_S:g} s or more")
    vowels.sort(key=lambda vowel: vowel[0])
    return [(part.start, part.stop) for cost, part in vowels[:MOST_VOWELS] if cost <= 3 * vowels[0][0]]
