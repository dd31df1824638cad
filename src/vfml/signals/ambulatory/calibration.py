"""The day's line from accelerometer level to SPL, fitted on loudness glides (Švec, Titze and Popolo 2005)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfml.signals.ambulatory.frames import SplLine, measure_frames
from vfml.signals.ambulatory.source import FRAMES_PER_S, ArraySignal, Signal, count_frames, frame_starts, full_scale

LEAST_FRAMES = 20
LEAST_RANGE_DB = 10.0
LEAST_R_SQUARED = 0.8
SLOPES = (0.3, 3.0)
# Room noise this far below the voice adds under 0.5 dB to the microphone's level.
LEAST_SNR_DB = 10.0
_ENVELOPE_HZ = 200


@dataclass(frozen=True)
class SplFit:
    """A line, with the frames that it was fitted on."""

    line: SplLine
    level_dbfs: NDArray[np.float64]
    spl_db: NDArray[np.float64]
    r_squared: float
    residual_sd_db: float

    @property
    def range_db(self) -> float:
        return float(np.ptp(np.percentile(self.spl_db, [2.5, 97.5])))


class PoorCalibration(ValueError):
    """Why a calibration cannot be trusted."""


def fit_spl(
    accelerometer: Signal, microphone: Signal, *, mic_offset_db: float, mic_distance_cm: float = 15.0
) -> SplFit:
    """Regress SPL at 15 cm on the accelerometer's level, over the periodic frames of a few glides from soft to loud.

    dB SPL at the microphone = its level in dBFS + ``mic_offset_db``. The two may come from different recorders, with
    other sample rates and starting times: they are aligned on their envelopes. Raises `PoorCalibration`.
    """
    neck, air = (
        ArraySignal(signal.read(0, signal.n_samples), signal.rate_hz) for signal in (accelerometer, microphone)
    )
    if min(count_frames(neck), count_frames(air)) < LEAST_FRAMES:
        raise PoorCalibration("it is shorter than one second")
    if (delay_s := _delay_s(neck, air)) > 0:
        air = ArraySignal(air.samples[round(delay_s * air.rate_hz) :], air.rate_hz)
    else:
        neck = ArraySignal(neck.samples[round(-delay_s * neck.rate_hz) :], neck.rate_hz)
    n = min(count_frames(neck), count_frames(air))
    frames = measure_frames(neck)
    periodic = np.isin(np.arange(n), frames.rows)
    x, y = frames.level_db[:n].astype(float), measure_frames(air).level_db[:n].astype(float)
    # A frame at an onset holds different shares of voice in the two channels.
    used = periodic & np.roll(periodic, 1) & np.roll(periodic, -1) & np.isfinite(y)
    if (quiet := y[~periodic & np.isfinite(y)]).size >= LEAST_FRAMES // 4:
        used &= y > np.percentile(quiet, 25) + LEAST_SNR_DB
    clipped = used & (_clipped(neck, n) | _clipped(air, n))
    if (used := used & ~clipped).sum() < LEAST_FRAMES:
        raise PoorCalibration(
            f"only {used.sum()} frames are voiced, unclipped and above the room's noise ({clipped.sum()} clip), "
            f"and {LEAST_FRAMES} are needed"
        )
    x, y = x[used], y[used] + mic_offset_db + 20 * np.log10(mic_distance_cm / 15)
    covariance = np.cov(x, y) + 1e-12 * np.eye(2)
    slope = covariance[0, 1] / covariance[0, 0]
    line = SplLine(float(slope), float(y.mean() - slope * x.mean()))
    residual_sd_db = float(np.std(y - line.slope * x, ddof=2))
    fit = SplFit(line, x, y, float(slope * covariance[0, 1] / covariance[1, 1]), residual_sd_db)
    if fit.range_db < LEAST_RANGE_DB:
        raise PoorCalibration(f"its loudness spans {fit.range_db:.1f} dB, and a line needs {LEAST_RANGE_DB:g} dB")
    if fit.r_squared < LEAST_R_SQUARED:
        raise PoorCalibration(
            f"the line explains {fit.r_squared:.0%} of the variance in SPL, not {LEAST_R_SQUARED:.0%}"
        )
    if not SLOPES[0] <= line.slope <= SLOPES[1]:
        raise PoorCalibration(f"the slope is {line.slope:.2f} dB/dB, outside {SLOPES[0]:g} to {SLOPES[1]:g}")
    return fit


def _delay_s(neck: ArraySignal, air: ArraySignal) -> float:
    """How much later the same sound comes in ``air`` than in ``neck``."""
    envelopes = []
    for signal in (neck, air):
        edges = np.arange(signal.n_samples * _ENVELOPE_HZ // signal.rate_hz + 1) * signal.rate_hz // _ENVELOPE_HZ
        energy = np.add.reduceat((signal.samples[: edges[-1]] - signal.samples.mean(dtype=float)) ** 2, edges[:-1])
        level = np.log(np.convolve(energy, np.hanning(9), "same") + 1e-6 * energy.mean() + 1e-30)
        # Rises and falls, not levels: those would favour whichever shift overlaps most.
        envelopes.append(np.clip(np.diff(np.maximum(level, np.percentile(level, 10))), -1, 1))
    size = sum(map(len, envelopes))
    match = np.fft.irfft(np.fft.rfft(envelopes[1], size) * np.fft.rfft(envelopes[0], size).conj(), size)
    lag = int(match.argmax())
    return (lag if lag < len(envelopes[1]) else lag - size) / _ENVELOPE_HZ


def _clipped(signal: ArraySignal, n_frames: int) -> NDArray[np.bool_]:
    starts = frame_starts(0, n_frames, signal.rate_hz)
    samples = signal.read(0, int(starts[-1]) + signal.rate_hz // FRAMES_PER_S)
    # Float files can hold peaks beyond full scale unharmed.
    at_ceiling = np.abs(np.abs(samples / full_scale(samples)) - 1) < 1e-3
    return np.asarray(np.logical_or.reduceat(at_ceiling, starts))
