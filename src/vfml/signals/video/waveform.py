"""Cycles of the glottal area waveform, and the clinical measures taken on them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

Series = NDArray[np.float64]

LOWEST_F0_HZ = 50.0
LEAST_FRAMES_PER_CYCLE = 3.0
CLOSED_SHARE = 0.02  # of a cycle's greatest area: at or under it the glottis counts as closed
ONSET_SHARE = 0.1  # of the steady peak-to-peak area
_MEASURABLE_SHARE = 0.2
_CROSSING_SHARE = 0.4  # under half, so that a weak pulse between strong ones still counts
_LEAST_RANGE_PX = 3.0


@dataclass(frozen=True)
class Cycles:
    """Vibration cycles in fractional frames. Each runs from one crossing of 40% height to the next.

    Cycles that follow one another without a break share a `segment` number.
    """

    start: Series
    stop: Series
    segment: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.start)

    @property
    def period(self) -> Series:
        """The length of each cycle in frames."""
        return self.stop - self.start

    def ranges(self, signal: NDArray[np.floating]) -> tuple[Series, Series]:
        """The least and the greatest value of a signal (frames, ...) in each cycle."""
        return self._reduce(np.minimum, signal), self._reduce(np.maximum, signal)

    def mean(self, signal: NDArray[np.floating]) -> Series:
        """The mean of a signal over each cycle's frames."""
        return self._reduce(np.add, signal) / (np.ceil(self.stop) - np.ceil(self.start))

    def phase(self, signal: NDArray[np.floating]) -> NDArray[np.complex128]:
        """The fundamental of a signal in each cycle, as a complex amplitude."""
        turn = np.arange(16) / 16
        times = self.start[:, None] + turn * self.period[:, None]
        return np.asarray(_at(signal, times) @ np.exp(-2j * np.pi * turn))

    def _reduce(self, how: np.ufunc, signal: NDArray[np.floating]) -> Series:
        bounds = np.ceil(np.column_stack([self.start, self.stop])).astype(int).ravel()
        return np.asarray(how.reduceat(signal, bounds)[::2], dtype=np.float64)


def _at(signal: NDArray[np.floating], times: Series) -> Series:
    return np.asarray(np.interp(times, np.arange(len(signal)), signal))


def _crossings(area: Series, window: int) -> Series:
    """When the area passes 40% of its local range, upward or downward, whichever happens more."""
    low, high = minimum_filter1d(area, window), maximum_filter1d(area, window)
    level = (area - low) / np.maximum(high - low, 1e-9) - _CROSSING_SHARE
    # Hysteresis: a ripple around that height is no cycle.
    decided = np.flatnonzero((np.abs(level) > 0.12) & (high > low))
    found = []
    for sign in (1, -1):
        above = sign * level[decided] > 0
        arrivals = decided[1:][above[1:] & ~above[:-1]]
        passes = np.flatnonzero((sign * level[:-1] <= 0) & (sign * level[1:] > 0))
        before = passes[np.searchsorted(passes, arrivals) - 1]
        height = (low + _CROSSING_SHARE * (high - low))[before + 1]
        step = area[before + 1] - area[before]
        found.append(before + np.clip((height - area[before]) / np.where(step, step, 1), 0, 1))
    # The upward ones, unless the clip is so short that one more crossing matters.
    rising, falling = found
    return np.asarray(falling if len(rising) < min(len(falling), 4) else rising, dtype=np.float64)


def find_cycles(area_px: NDArray[np.floating], fps: float) -> Cycles:
    """The cycles of an area waveform, which may be NaN between vocalisations."""
    known = np.flatnonzero(np.diff(np.isfinite(area_px), prepend=False, append=False))
    runs: list[Series] = []
    for first, last in known.reshape(-1, 2):
        area = np.asarray(area_px[first:last], dtype=np.float64)
        marks = _crossings(area, round(fps / LOWEST_F0_HZ) | 1)
        if len(marks) < 2:
            continue
        # With the period known, a tighter window follows the growing amplitude of an onset.
        weight = np.subtract(*_spans(marks).ranges(area)[::-1]) ** 2
        period = np.average(np.diff(marks), weights=weight + 1e-9)
        marks = _crossings(area, round(2 * period) | 1)
        if len(marks) >= 2:
            runs += [first + run for run in _steady_runs(area, marks, fps, len(area_px))]
    return Cycles(
        np.concatenate([run[:-1] for run in runs] or [np.empty(0)]),
        np.concatenate([run[1:] for run in runs] or [np.empty(0)]),
        np.repeat(np.arange(len(runs)), [len(run) - 1 for run in runs]),
    )


def _spans(marks: Series) -> Cycles:
    return Cycles(marks[:-1], marks[1:], np.zeros(len(marks) - 1, dtype=np.intp))


def _steady_runs(area: Series, marks: Series, fps: float, video_frames: int) -> list[Series]:
    """The marks of each unbroken run of real cycles, as opposed to noise or a lone gesture."""
    spans = _spans(marks)
    low, high = spans.ranges(area)
    size, period = high - low, spans.period
    steady = np.median(size[size >= 0.5 * np.percentile(size, 95)])
    good = (size >= np.maximum(max(_MEASURABLE_SHARE * steady, _LEAST_RANGE_PX), 0.05 * high)) & (
        (period >= LEAST_FRAMES_PER_CYCLE * 0.8) & (period <= fps / LOWEST_F0_HZ)
    )
    jump = np.abs(np.diff(np.log(period))) > np.log(1.6)
    breaks = np.flatnonzero(jump | (good[1:] != good[:-1])) + 1
    runs = []
    for first, last in pairwise([0, *breaks, len(good)]):
        run = marks[first : last + 1]
        fewest = np.clip(video_frames // np.median(period[first:last]) - 2, 1, 3)
        depth = np.median(size[first:last] / high[first:last])
        if good[first] and last - first >= fewest and _vibrates(area, run, depth):
            runs.append(run)
    return runs


def _vibrates(area: Series, marks: Series, depth: float) -> bool:
    """Whether the area swings deeply and smoothly, as even an irregular voice's does, or repeats beyond chance."""
    frames = np.arange(np.ceil(marks[0]), marks[-1])
    if depth > 0.4 and np.median(np.diff(marks)) > 7 and _likeness(area, frames, frames - 1) > 0.7:
        return True
    later = frames + np.interp(frames, marks[:-1], np.diff(marks))
    inside = later <= marks[-1]
    # Noise repeats for a few cycles now and then, so the fewer they are, the more alike they must be.
    needed = max(0.6, np.tanh(4.5 / np.sqrt(len(marks))))
    return len(marks) > 2 and _likeness(area, frames[inside], later[inside]) > needed


def _likeness(area: Series, first: Series, second: Series) -> float:
    a, b = (values - values.mean() for values in (_at(area, first), _at(area, second)))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-12))


def voiced_segments_s(area_px: NDArray[np.floating], cycles: Cycles, fps: float) -> Series:
    """Onset and offset of each vocalisation, as (segments, 2).

    They are where the area's range over one period passes a tenth of its steady value. That is up to
    three periods outside the cycles that are strong enough to measure.
    """
    low, high = cycles.ranges(area_px)
    segments: list[list[float]] = []
    for own in np.split(np.arange(len(cycles)), np.flatnonzero(np.diff(cycles.segment)) + 1) if len(cycles) else ():
        least, ends = ONSET_SHARE * np.median(high[own] - low[own]), []
        for frame, cycle, outward in ((int(cycles.start[own[0]]), own[0], -1), (int(cycles.stop[own[-1]]), own[-1], 1)):
            half = int(cycles.period[cycle] / 2) + 1
            for _ in range(6 * half):
                if (
                    not 0 < frame < len(area_px) - 1
                    or not np.ptp(area_px[max(frame - half, 0) : frame + half]) >= least
                ):
                    break
                frame += outward
            ends.append(frame / fps)
        if segments and ends[0] <= segments[-1][1]:
            segments[-1][1] = ends[1]
        else:
            segments.append(ends)
    return np.reshape(segments, (-1, 2))


def _shape(area: Series, period: float) -> tuple[float, float, float, float]:
    """Greatest area, and the frames spent opening, closing and closed, in one cycle.

    The cycle is treated as a loop, so it may begin anywhere.
    """
    count = len(area)
    top = int(area.argmax())
    order = (top + np.arange(count + 1)) % count
    loop = area[order]
    # The seam of the loop is not a whole frame long.
    time = np.arange(count + 1.0) + (period - count) * (top + np.arange(count + 1) >= count)
    peak_time, peak = _vertex(time[-2] - period, time[1], loop[-2], loop[0], loop[1])
    shut = np.flatnonzero(loop <= CLOSED_SHARE * peak)
    if not len(shut):
        at = int(loop[1:-1].argmin()) + 1
        offset, _ = _vertex(time[at - 1] - time[at], time[at + 1] - time[at], *-loop[at - 1 : at + 2])
        closing = time[at] + offset - peak_time
        return peak, period - closing, closing, 0.0
    closes = _zero_time(loop[: shut[0] + 1], time[: shut[0] + 1], period)
    opens = -_zero_time(loop[shut[-1] :][::-1], -time[shut[-1] :][::-1], period)
    closed = max(opens - closes, 0.0)
    return peak, period + peak_time - closes - closed, closes - peak_time, closed


def _zero_time(flank: Series, time: Series, period: float) -> float:
    """When a falling flank, which runs from the peak to the first closed frame, reaches zero.

    The open frames say so; the closed one only bounds it. Any segmenter loses a slit narrower than a pixel, which
    ends the flank early, so the line through its last clear frames may run slightly past that bound.
    """
    last = len(flank) - 2
    clear = [int(np.flatnonzero(flank > share * flank[0])[-1]) for share in (0.15, 0.3)]
    found = [(time[last] + time[-1]) / 2] if last < 1 else [time[last]]
    for near, latest in [(last, time[-1]), *((frame, time[-1] + 0.01 * period) for frame in clear)]:
        if near < 1 or flank[near] >= flank[near - 1]:
            continue
        step = time[near] - time[near - 1]
        slope, curve = (flank[near] - flank[near - 1]) / step, 0.0
        if near >= 2:  # a flank that steepens arrives sooner than its chord
            earlier = (flank[near - 1] - flank[near - 2]) / (time[near - 1] - time[near - 2])
            curve = min((slope - earlier) / (time[near] - time[near - 2]), 0.0)
        slope += curve * step
        found.append(min(time[near] + 2 * flank[near] / (np.sqrt(slope**2 - 4 * curve * flank[near]) - slope), latest))
    return float(max(found))


def _vertex(before: float, after: float, *values: float) -> tuple[float, float]:
    """Time and height of the top of a parabola through three samples at `before`, 0 and `after`."""
    if min(-before, after) < 0.25:
        return 0.0, values[1]
    rise, fall = (values[0] - values[1]) / before, (values[2] - values[1]) / after
    curve = (fall - rise) / (after - before)
    if curve >= 0:
        return 0.0, values[1]
    slope = fall - curve * after
    return -slope / (2 * curve), values[1] - slope**2 / (4 * curve)


def cycle_measures(area_px: NDArray[np.floating], cycles: Cycles, fps: float) -> dict[str, Series]:
    """Each measure of the waveform's shape, for each cycle."""
    area = np.asarray(area_px, dtype=np.float64)
    bounds = np.ceil([cycles.start, cycles.stop]).astype(int)
    shapes = [_shape(area[a:b], p) for a, b, p in zip(*bounds, cycles.period, strict=True)]
    peak, opening, closing, closed = np.reshape(shapes, (-1, 4)).T
    least, _ = cycles.ranges(area)
    steepest_fall, steepest_rise = cycles.ranges(np.diff(area, prepend=area[0]) * fps)
    return {
        "f0_hz": fps / cycles.period,
        "open_quotient": 1 - closed / cycles.period,
        "closing_quotient": closing / cycles.period,
        "speed_quotient": opening / np.maximum(closing, 1e-9),
        "gap_index": least / peak,
        "max_area_px": peak,
        "area_range_px": peak - least,
        "madr_px_per_s": -steepest_fall,
        "madr_normalized": -steepest_fall / (peak - least) * cycles.period / fps,
        "stiffness_per_s": steepest_rise / (peak - least),
    }


def symmetry_measures(left: NDArray[np.floating], right: NDArray[np.floating], cycles: Cycles) -> dict[str, Series]:
    """How alike the two folds move in each cycle, from their areas or distances to the midline.

    Amplitude symmetry is the smaller range over the larger. Phase asymmetry is the share of a
    period by which the left fold lags; it is NaN when a fold hardly moves.
    """
    sizes = np.array([np.subtract(*cycles.ranges(side)[::-1]) for side in (left, right)])
    with np.errstate(invalid="ignore"):
        symmetry = sizes.min(axis=0) / sizes.max(axis=0)
    lag = np.angle(cycles.phase(right) * cycles.phase(left).conj()) / (2 * np.pi)
    return {"amplitude_symmetry": symmetry, "phase_asymmetry": np.where(symmetry > 0.05, lag, np.nan)}


def perturbation_percent(values: Series, cycles: Cycles) -> float:
    """Mean difference between neighbouring cycles over the mean; NaN with under three pairs."""
    steps = np.abs(np.diff(values))[np.diff(cycles.segment) == 0]
    return float(100 * steps.mean() / values.mean()) if len(steps) >= 3 else np.nan
