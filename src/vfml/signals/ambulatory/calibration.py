"""The day's line from accelerometer level to SPL, fitted on loudness glides (Švec, Titze and Popolo 2005)."""

from dataclasses import dataclass

import numpy as np

from vfml.signals.ambulatory.frames import SplLine, measure_frames
from vfml.signals.ambulatory.source import FRAMES_PER_S, ArraySignal, Signal, count_frames, frame_starts, full_scale
from vfml.signals.arrays import Bools, Float64s, Floats

# Our own limits on a line that can be trusted. The first is a second of voice.
LEAST_FRAMES = 20
LEAST_RANGE_DB = 10.0
LEAST_R_SQUARED = 0.8
SLOPES = (0.3, 3.0)
# Room noise this far below the voice adds under 0.5 dB to the microphone's level.
LEAST_SNR_DB = 10.0
_LEAST_QUIET_FRAMES = 5  # to estimate that noise from
_ENVELOPE_HZ = 200


@dataclass(frozen=True)
class SplFit:
    """A line, with the frames that it was fitted on."""

    line: SplLine
    level_dbfs: Float64s
    spl_db: Float64s
    r_squared: float
    residual_sd_db: float

    @property
    def range_db(self) -> float:
        """The span of the middle 95% of the fitted SPL values."""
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
    neck = ArraySignal(accelerometer.read(0, accelerometer.n_samples), accelerometer.rate_hz)
    air = ArraySignal(microphone.read(0, microphone.n_samples), microphone.rate_hz)
    if min(count_frames(neck), count_frames(air)) < LEAST_FRAMES:
        raise PoorCalibration("it is shorter than one second")
    delay_s = _delay_s(neck, air)
    if delay_s > 0:
        air = ArraySignal(air.samples[round(delay_s * air.rate_hz) :], air.rate_hz)
    else:
        neck = ArraySignal(neck.samples[round(-delay_s * neck.rate_hz) :], neck.rate_hz)

    n_frames = min(count_frames(neck), count_frames(air))
    frames = measure_frames(neck)
    periodic = np.isin(np.arange(n_frames), frames.rows)
    mic_dbfs = measure_frames(air).level_db[:n_frames].astype(float)
    # A frame at an onset holds different shares of voice in the two channels.
    used = periodic & np.roll(periodic, 1) & np.roll(periodic, -1) & np.isfinite(mic_dbfs)
    quiet_dbfs = mic_dbfs[~periodic & np.isfinite(mic_dbfs)]
    if len(quiet_dbfs) >= _LEAST_QUIET_FRAMES:
        used &= mic_dbfs > np.percentile(quiet_dbfs, 25) + LEAST_SNR_DB
    clipped = used & (_clipped(neck, n_frames) | _clipped(air, n_frames))
    used &= ~clipped
    if used.sum() < LEAST_FRAMES:
        raise PoorCalibration(
            f"only {used.sum()} frames are voiced, unclipped and above the room's noise ({clipped.sum()} clip), "
            f"and {LEAST_FRAMES} are needed"
        )

    level_dbfs = frames.level_db[:n_frames][used].astype(float)
    spl_db = mic_dbfs[used] + mic_offset_db + 20 * np.log10(mic_distance_cm / 15)
    (level_variance, covariance), (_, spl_variance) = np.cov(level_dbfs, spl_db) + 1e-12 * np.eye(2)
    slope = covariance / level_variance
    line = SplLine(float(slope), float(spl_db.mean() - slope * level_dbfs.mean()))
    residual_sd_db = float(np.std(spl_db - line.slope * level_dbfs, ddof=2))
    fit = SplFit(line, level_dbfs, spl_db, float(slope * covariance / spl_variance), residual_sd_db)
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
    neck_changes, air_changes = _level_changes(neck), _level_changes(air)
    size = len(neck_changes) + len(air_changes)
    # A circular cross-correlation, in which the negative lags come last.
    match = np.fft.irfft(np.fft.rfft(air_changes, size) * np.fft.rfft(neck_changes, size).conj(), size)
    lag = int(match.argmax())
    return (lag if lag < len(air_changes) else lag - size) / _ENVELOPE_HZ


def _level_changes(signal: ArraySignal) -> Floats:
    """Rises and falls of the smoothed log energy. The levels themselves would favour whichever shift overlaps most."""
    edges = np.arange(signal.n_samples * _ENVELOPE_HZ // signal.rate_hz + 1) * signal.rate_hz // _ENVELOPE_HZ
    energy = np.add.reduceat((signal.samples[: edges[-1]] - signal.samples.mean(dtype=float)) ** 2, edges[:-1])
    level = np.log(np.convolve(energy, np.hanning(9), "same") + 1e-6 * energy.mean() + 1e-30)
    # The floor and the clip keep the edges of digital silence from outweighing the voice.
    return np.clip(np.diff(np.maximum(level, np.percentile(level, 10))), -1, 1)


def _clipped(signal: ArraySignal, n_frames: int) -> Bools:
    starts = frame_starts(0, n_frames, signal.rate_hz)
    samples = signal.read(0, int(starts[-1]) + signal.rate_hz // FRAMES_PER_S)
    # Float files can hold peaks beyond full scale unharmed.
    at_ceiling = np.abs(np.abs(samples / full_scale(samples)) - 1) < 1e-3
    return np.asarray(np.logical_or.reduceat(at_ceiling, starts))
