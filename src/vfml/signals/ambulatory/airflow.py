"""Glottal airflow from neck acceleration: the streaming inverse filter, and the measures of each cycle."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vfml.signals.ambulatory.airway import Airway, Spectrum
from vfml.signals.ambulatory.frames import VOICED, Frames
from vfml.signals.ambulatory.periodicity import Floats, correlate, kernel, vertex
from vfml.signals.ambulatory.source import FRAME_S, FRAMES_PER_S, Signal, full_scale, map_blocks

AIRFLOW_MEASURES = (
    "ac_flow_ml_per_s",
    "mfdr_l_per_s2",
    "open_quotient",
    "speed_quotient_percent",
    "flow_h1_h2_db",
    "naq",
)
BAND_HZ = (60.0, 1100.0)
# The flow ends near 1.3 kHz, so it is computed at the recording's rate over a whole number, from this rate up.
LEAST_FLOW_RATE_HZ = 5500
FILTER_S = 0.12
# The glottis counts as open while the flow is this share of its range above its least value.
OPEN_SHARE = 0.1
_CYCLE_POINTS = 32


@dataclass(frozen=True)
class Neck:
    """What turns one person's accelerometer samples into flow."""

    q: tuple[float, ...]
    """Factors on skin resistance, mass and stiffness, on the trachea's length and on the sensor's place."""
    full_scale_cm_per_s2: float
    """The acceleration of a full-scale sample; negative if the sensor's polarity is reversed."""


@dataclass(frozen=True)
class Airflow:
    """`AIRFLOW_MEASURES` for 50 ms frames at half overlap, where there is voice."""

    steps: NDArray[np.int64]
    """Each frame's start, in steps of 25 ms."""
    measures: dict[str, Floats]

    def columns(self) -> dict[str, NDArray[np.generic]]:
        return {"time_s": (self.steps + 1) * FRAME_S / 2, **self.measures}

    def added_to(self, frames: Frames) -> Frames:
        """``frames`` with the airflow measures of the frames that coincide with its own."""
        own = self.steps % 2 == 0
        at, added = np.searchsorted(frames.rows, self.steps[own] // 2), {}
        for name, values in self.measures.items():
            added[name] = np.full(len(frames.rows), np.nan, np.float32)
            added[name][at] = values[own]
        return replace(frames, measures=frames.measures | added)


def band(hz: NDArray[np.floating]) -> NDArray[np.float64]:
    """The zero-phase gain that limits every flow: rising from 35 to 70 Hz, and falling through one half at 1,100 Hz."""
    rise, fall = np.clip((hz - 35) / (BAND_HZ[0] + 10 - 35), 0, 1), np.clip((BAND_HZ[1] + 200 - hz) / 400, 0, 1)
    return np.asarray((np.sin(np.pi / 2 * rise) * np.sin(np.pi / 2 * fall)) ** 2)


def filter_grid(rate_hz: int) -> NDArray[np.floating]:
    """The frequencies at which `FlowFilter.of` wants a response: those within the band, on its design grid."""
    hz = np.fft.rfftfreq(_layout(rate_hz)[2], _layout(rate_hz)[0] / rate_hz)
    return hz[band(hz) > 1e-12]


def _layout(rate_hz: int) -> tuple[int, int, int]:
    """Samples summed into one, number of taps, and size of the design grid."""
    step = max(1, rate_hz // LEAST_FLOW_RATE_HZ)
    n_taps = 16 * round(FILTER_S * rate_hz / step / 16)
    return step, n_taps, 8 * n_taps


@dataclass(frozen=True, eq=False)
class FlowFilter:
    """Finite filters from samples at full scale 1 to flow in mL/s and to its slope in mL/s²."""

    rate_hz: int
    step: int
    taps: Floats

    @classmethod
    def of(cls, response: Spectrum, rate_hz: int) -> "FlowFilter":
        """From flow over input at the frequencies of `filter_grid`."""
        step, n_taps, size = _layout(rate_hz)
        hz = np.fft.rfftfreq(size, step / rate_hz)
        inside, wanted = band(hz) > 1e-12, np.zeros(len(hz), complex)
        summing = np.exp(2j * np.pi * hz[inside, None] * np.arange(step) / rate_hz).sum(axis=1)
        wanted[inside] = response * band(hz[inside]) / summing
        impulses = np.fft.irfft([wanted, wanted * 2j * np.pi * hz])[:, n_taps // 2 - np.arange(n_taps)]
        taper = np.sin(np.pi / 2 * np.clip(2 - 2 * abs(np.linspace(-1, 1, n_taps + 1)[:-1]), 0, 1)) ** 2
        taps = impulses * taper
        # The inverse is huge at low frequencies, so even a trace of gain at 0 Hz would pass a sensor's offset.
        taps -= taps.sum(axis=1, keepdims=True) * taper / taper.sum()
        return cls(rate_hz, step, np.ascontiguousarray(taps, np.float32))

    @property
    def flow_rate_hz(self) -> float:
        return self.rate_hz / self.step

    def apply(self, signal: Signal, start: int, stop: int) -> Floats:
        """The flow and its slope at samples ``start:stop`` of ``flow_rate_hz``."""
        out = np.empty((2, stop - start), np.float32)
        source = self.source(signal, start, stop)
        for taps, row in zip(self.taps, out, strict=True):
            correlate(taps, len(taps), source, row)
        return out

    def source(self, signal: Signal, start: int, stop: int) -> Floats:
        """What the taps run over to give samples ``start:stop``. Beyond its ends a signal keeps its last value."""
        reach = self.taps.shape[1] // 2
        first, last = (start - reach) * self.step, (stop + reach) * self.step
        samples: NDArray[np.generic] = signal.read(max(first, 0), min(last, signal.n_samples))
        if len(samples) < last - first:
            samples = np.pad(samples, (max(-first, 0), max(last - signal.n_samples, 0)), "edge")
        summed = np.empty(len(samples) // self.step, np.float32)
        _sum_steps(samples, self.step, 1 / full_scale(samples), summed)
        return summed


@lru_cache(maxsize=16)
def inverse_filter(neck: Neck, rate_hz: int) -> FlowFilter:
    """The subglottal inverse filter of one person."""
    return FlowFilter.of(Airway(filter_grid(rate_hz)).inverse(neck.q) * neck.full_scale_cm_per_s2, rate_hz)


def measure_airflow(
    signal: Signal,
    frames: Frames,
    flow_filter: FlowFilter,
    *,
    block_frames: int | None = None,
    threads: int = 1,
    label: str | None = None,
) -> Airflow:
    """Measure every cycle, and average over each voiced frame and over each frame that straddles two voiced ones.

    Only voiced stretches are filtered.
    """
    voiced = frames.state[frames.rows] == VOICED
    rows, f0_hz = frames.rows[voiced], frames.measures["f0_hz"][voiced].astype(float)
    joined = np.flatnonzero(np.diff(rows) == 1)
    steps = np.insert(2 * rows, joined + 1, 2 * rows[joined] + 1)
    rate_hz = flow_filter.flow_rate_hz
    periods = rate_hz / np.insert(f0_hz, joined + 1, np.sqrt(f0_hz[joined] * f0_hz[joined + 1]))
    starts, size = steps * signal.rate_hz // (2 * FRAMES_PER_S * flow_filter.step), int(rate_hz * FRAME_S)
    values = np.empty((len(steps), len(AIRFLOW_MEASURES)), np.float32)

    def measure(first: int, stop: int) -> None:
        part = slice(*np.searchsorted(steps, [2 * first, 2 * stop]))
        if len(own := starts[part]):
            source = flow_filter.source(signal, int(own[0]), int(own[-1]) + size + 64)
            _measure_frames(source, flow_filter.taps, own - own[0], size, periods[part], rate_hz, values[part])

    map_blocks(measure, signal, block_frames=block_frames, threads=threads, label=label)
    return Airflow(steps, dict(zip(AIRFLOW_MEASURES, np.ascontiguousarray(values.T), strict=True)))


@kernel
def _sum_steps(samples: NDArray[np.number], step: int, scale: float, out: Floats) -> None:
    if step == 2:  # the paper's rate; with a constant stride the loop is vectorised
        for i in range(out.size):
            out[i] = (np.float32(samples[2 * i]) + np.float32(samples[2 * i + 1])) * np.float32(scale)
        return
    for i in range(out.size):
        part, total = samples[i * step : (i + 1) * step], np.float32(0)
        for j in range(step):
            total += np.float32(part[j])
        out[i] = total * np.float32(scale)


@kernel
def _measure_frames(
    source: Floats,
    taps: Floats,
    starts: NDArray[np.int64],
    size: int,
    periods: NDArray[np.float64],
    rate_hz: float,
    out: Floats,
) -> None:
    flow, slope = np.empty(source.size, np.float32), np.empty(source.size, np.float32)
    turns, sums = np.zeros((4, _CYCLE_POINTS)), np.zeros(out.shape[1])
    for i in range(_CYCLE_POINTS):
        angle = 2 * np.pi * i / _CYCLE_POINTS
        turns[0, i], turns[1, i] = np.cos(angle), np.sin(angle)
        turns[2, i], turns[3, i] = np.cos(2 * angle), np.sin(2 * angle)
    done = 0
    for frame in range(starts.size):
        start, stop = starts[frame], starts[frame] + size
        # Whole vectors only: a scalar remainder would round differently, and results would depend on the blocks.
        first = start if start > done else done
        done = first + (stop - first + 63) // 64 * 64
        correlate(taps[0], taps.shape[1], source[first:], flow[first:done])
        correlate(taps[1], taps.shape[1], source[first:], slope[first:done])
        cycles = _sum_cycles(flow[start:stop], slope[start:stop], periods[frame], rate_hz, turns, sums)
        for column in range(sums.size):
            out[frame, column] = sums[column] / cycles


@kernel
def _least(x: Floats, low: int, high: int, sign: float) -> tuple[float, float]:
    """Interpolated place and value of the least of ``sign * x[low:high]``."""
    best, least = low, sign * x[low]
    for i in range(low, high):
        if sign * x[i] < least:
            best, least = i, sign * x[i]
    shift, height = vertex(-sign * x[best - 1], -least, -sign * x[best + 1])
    return best + shift, -sign * height


@kernel
def _sum_cycles(
    flow: Floats, slope: Floats, period: float, rate_hz: float, turns: NDArray[np.float64], sums: NDArray[np.float64]
) -> float:
    """Sum the measures over the whole cycles of a frame, from one steepest fall to the next, and count them."""
    for column in range(sums.size):
        sums[column] = 0.0
    count = 0.0
    begin = _least(slope, 1, int(period) + 2, 1.0)[0]
    while begin + 1.3 * period + 3 < flow.size:
        end, fall = _least(slope, int(begin + 0.75 * period), int(begin + 1.25 * period) + 1, 1.0)
        top_at, top = _least(flow, int(begin) + 1, int(end) + 1, -1.0)
        bottom = _least(flow, int(begin) + 1, int(end) + 1, 1.0)[1]
        threshold = bottom + OPEN_SHARE * (top - bottom)
        opening = closing = int(top_at + 0.5)
        while opening > begin and flow[opening] > threshold:
            opening -= 1
        while closing < flow.size - 1 and flow[closing] > threshold:
            closing += 1
        if flow[opening] <= threshold and flow[closing] <= threshold and fall < 0 and top > bottom:
            rising = top_at - opening - (threshold - flow[opening]) / (flow[opening + 1] - flow[opening])
            falling = closing - top_at - (threshold - flow[closing]) / (flow[closing - 1] - flow[closing])
            length = end - begin
            a = b = c = d = 0.0
            for i in range(_CYCLE_POINTS):
                at = begin + i * length / _CYCLE_POINTS
                value = flow[int(at)] + (at - int(at)) * (flow[int(at) + 1] - flow[int(at)])
                a, b = a + value * turns[0, i], b + value * turns[1, i]
                c, d = c + value * turns[2, i], d + value * turns[3, i]
            sums[0] += top - bottom
            sums[1] -= fall / 1000
            sums[2] += (rising + falling) / length if rising + falling < length else 1.0
            sums[3] += 100 * rising / falling
            sums[4] += 10 * np.log10((a * a + b * b) / (c * c + d * d))
            sums[5] -= (top - bottom) / fall * rate_hz / length
            count += 1
        begin = end
    return count
