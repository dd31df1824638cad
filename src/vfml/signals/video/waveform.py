"""Cycles of the glottal area waveform, and the clinical measures taken on them.

A `mark` is the fractional frame at which one cycle ends and the next starts. The thresholds that tell cycles from noise
were set by trial.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from vfml.signals.arrays import Float64s, Floats, Indices, runs

LOWEST_F0_HZ = 50.0
LEAST_FRAMES_PER_CYCLE = 3.0
CLOSED_SHARE = 0.02  # of a cycle's greatest area: at or under it the glottis counts as closed
ONSET_SHARE = 0.1  # of the steady peak-to-peak area
_CROSSING_SHARE = 0.4  # under half, so that a weak pulse between strong ones still counts
_HYSTERESIS_SHARE = 0.12  # of the local range, on either side of the crossing: a smaller ripple is no cycle
# A cycle's range must reach a share of the steady range, a share of its own greatest area, and a number of pixels.
_MEASURABLE_SHARE, _LEAST_DEPTH, _LEAST_RANGE_PX = 0.2, 0.05, 3.0
_MOST_PERIOD_FACTOR = 1.6  # between neighbouring cycles of one segment
_LEAST_SYMMETRY = 0.05  # under it, the weaker fold moves too little to have a phase


@dataclass(frozen=True)
class Cycles:
    """Vibration cycles in fractional frames. Each runs from one crossing of 40% height to the next.

    Cycles that follow one another without a break share a `segment` number.
    """

    start: Float64s
    stop: Float64s
    segment: Indices

    def __len__(self) -> int:
        return len(self.start)

    @property
    def period(self) -> Float64s:
        """The length of each cycle in frames."""
        return self.stop - self.start

    def ranges(self, signal: Floats) -> tuple[Float64s, Float64s]:
        """The least and the greatest value of a signal (frames, ...) in each cycle."""
        return self._reduce(np.minimum, signal), self._reduce(np.maximum, signal)

    def swing(self, signal: Floats) -> Float64s:
        """The greatest less the least value of a signal in each cycle."""
        least, greatest = self.ranges(signal)
        return greatest - least

    def mean(self, signal: Floats) -> Float64s:
        """The mean of a signal over each cycle's frames."""
        return self._reduce(np.add, signal) / (np.ceil(self.stop) - np.ceil(self.start))

    def phase(self, signal: Floats) -> NDArray[np.complex128]:
        """The fundamental of a signal in each cycle, as a complex amplitude."""
        turn = np.arange(16) / 16
        times = self.start[:, None] + turn * self.period[:, None]
        return np.asarray(_at(signal, times) @ np.exp(-2j * np.pi * turn))

    def _reduce(self, how: np.ufunc, signal: Floats) -> Float64s:
        # Starts and stops in turn, so that every other result is of what lies between two cycles.
        bounds = np.ceil(np.column_stack([self.start, self.stop])).astype(int).ravel()
        return np.asarray(how.reduceat(signal, bounds)[::2], dtype=np.float64)


def _at(signal: Floats, times: Float64s) -> Float64s:
    return np.asarray(np.interp(times, np.arange(len(signal)), signal))


def _crossings(area: Float64s, window: int) -> Float64s:
    """When the area passes 40% of its local range, upward or downward, whichever happens more."""
    low, high = minimum_filter1d(area, window), maximum_filter1d(area, window)
    level = (area - low) / np.maximum(high - low, 1e-9) - _CROSSING_SHARE
    decided = np.flatnonzero((np.abs(level) > _HYSTERESIS_SHARE) & (high > low))
    height = low + _CROSSING_SHARE * (high - low)

    def upward(level: Float64s) -> Float64s:
        """The last pass through zero before each arrival clearly above it, between frames."""
        above = level[decided] > 0
        arrivals = decided[1:][above[1:] & ~above[:-1]]
        passes = np.flatnonzero((level[:-1] <= 0) & (level[1:] > 0))
        before = passes[np.searchsorted(passes, arrivals) - 1]
        step = area[before + 1] - area[before]
        return before + np.clip((height[before + 1] - area[before]) / np.where(step, step, 1), 0, 1)

    rising, falling = upward(level), upward(-level)
    # The upward ones, unless the clip is so short that one more crossing matters.
    return falling if len(rising) < min(len(falling), 4) else rising


def find_cycles(area_px: Floats, fps: float) -> Cycles:
    """The cycles of an area waveform (frames,), which may be NaN between vocalisations."""
    segments: list[Float64s] = []
    for first, last in runs(np.isfinite(area_px)):
        area = np.asarray(area_px[first:last], dtype=np.float64)
        marks = _crossings(area, round(fps / LOWEST_F0_HZ) | 1)
        if len(marks) < 2:
            continue
        # With the period known, a tighter window follows the growing amplitude of an onset.
        period = np.average(np.diff(marks), weights=_spans(marks).swing(area) ** 2 + 1e-9)
        marks = _crossings(area, round(2 * period) | 1)
        if len(marks) >= 2:
            segments += [first + segment for segment in _segments(area, marks, fps, len(area_px))]
    starts = np.array([mark for segment in segments for mark in segment[:-1].tolist()])
    stops = np.array([mark for segment in segments for mark in segment[1:].tolist()])
    return Cycles(starts, stops, np.repeat(np.arange(len(segments)), [len(segment) - 1 for segment in segments]))


def _spans(marks: Float64s) -> Cycles:
    return Cycles(marks[:-1], marks[1:], np.zeros(len(marks) - 1, dtype=np.intp))


def _segments(area: Float64s, marks: Float64s, fps: float, video_frames: int) -> list[Float64s]:
    """The marks of each unbroken run of real cycles, as opposed to noise or a lone gesture."""
    spans = _spans(marks)
    low, high = spans.ranges(area)
    swing, period = high - low, spans.period
    steady_swing = np.median(swing[swing >= 0.5 * np.percentile(swing, 95)])  # of the strong cycles
    least_swing = np.maximum(max(_MEASURABLE_SHARE * steady_swing, _LEAST_RANGE_PX), _LEAST_DEPTH * high)
    plausible = (swing >= least_swing) & (period >= LEAST_FRAMES_PER_CYCLE * 0.8) & (period <= fps / LOWEST_F0_HZ)
    jumps = np.abs(np.diff(np.log(period))) > np.log(_MOST_PERIOD_FACTOR)
    breaks = np.flatnonzero(jumps | (plausible[1:] != plausible[:-1])) + 1
    segments = []
    for first, last in pairwise([0, *breaks, len(plausible)]):
        # Three cycles, unless the whole video is too short to hold them.
        fewest = np.clip(video_frames // np.median(period[first:last]) - 2, 1, 3)
        depth = np.median(swing[first:last] / high[first:last])
        if plausible[first] and last - first >= fewest and _vibrates(area, marks[first : last + 1], depth):
            segments.append(marks[first : last + 1])
    return segments


def _vibrates(area: Float64s, marks: Float64s, depth: float) -> bool:
    """Whether the area swings deeply and smoothly, as even an irregular voice's does, or repeats beyond chance.

    `depth` is the cycles' range as a share of their greatest area.
    """
    frames, periods = np.arange(np.ceil(marks[0]), marks[-1]), np.diff(marks)
    deep_and_slow = depth > 0.4 and np.median(periods) > 7  # only then can neighbouring frames be alike
    if deep_and_slow and _likeness(area, frames, frames - 1) > 0.7:
        return True
    period_later = frames + np.interp(frames, marks[:-1], periods)
    inside = period_later <= marks[-1]
    # Noise repeats for a few cycles now and then, so the fewer they are, the more alike they must be.
    needed = max(0.6, np.tanh(4.5 / np.sqrt(len(marks))))
    return len(marks) > 2 and _likeness(area, frames[inside], period_later[inside]) > needed


def _likeness(area: Float64s, first: Float64s, second: Float64s) -> float:
    """The correlation between the area at two series of fractional frames."""
    a, b = (values - values.mean() for values in (_at(area, first), _at(area, second)))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-12))


def voiced_segments_s(area_px: Floats, cycles: Cycles, fps: float) -> Float64s:
    """Onset and offset of each vocalisation, as (segments, 2).

    They are where the area's range over one period passes a tenth of its steady value. That is up to
    three periods outside the cycles that are strong enough to measure.
    """
    swing = cycles.swing(area_px)
    segments: list[list[float]] = []
    for segment in np.unique(cycles.segment):
        first, stop = np.searchsorted(cycles.segment, [segment, segment + 1])
        least_px = ONSET_SHARE * np.median(swing[first:stop])
        last = stop - 1
        onset_s = _fades_at(area_px, int(cycles.start[first]), -1, cycles.period[first], least_px) / fps
        offset_s = _fades_at(area_px, int(cycles.stop[last]), 1, cycles.period[last], least_px) / fps
        if segments and onset_s <= segments[-1][1]:
            segments[-1][1] = offset_s
        else:
            segments.append([onset_s, offset_s])
    return np.reshape(segments, (-1, 2))


def _fades_at(area_px: Floats, frame: int, direction: int, period: float, least_px: float) -> int:
    """Walk from `frame`, for up to three periods, while the area's range over one period is `least_px` or more."""
    half = int(period / 2) + 1
    for _ in range(6 * half):
        inside = 0 < frame < len(area_px) - 1
        if not (inside and np.ptp(area_px[max(frame - half, 0) : frame + half]) >= least_px):
            break
        frame += direction
    return frame


def _shape(area: Float64s, period: float) -> tuple[float, float, float, float]:
    """Greatest area, and the frames spent opening, closing and closed, in one cycle.

    The cycle is treated as a loop, so it may begin anywhere.
    """
    count = len(area)
    # Once round the loop, from the greatest frame back to it. Its seam is not a whole frame long.
    position = int(area.argmax()) + np.arange(count + 1)
    loop = area[position % count]
    time = np.arange(count + 1.0) + (period - count) * (position >= count)
    peak_time, peak = _vertex(time[-2] - period, time[1], loop[-2], loop[0], loop[1])
    shut = np.flatnonzero(loop <= CLOSED_SHARE * peak)
    if not len(shut):  # closing then ends at the least area
        at = int(loop[1:-1].argmin()) + 1
        offset, _ = _vertex(time[at - 1] - time[at], time[at + 1] - time[at], *-loop[at - 1 : at + 2])
        closing = time[at] + offset - peak_time
        return peak, period - closing, closing, 0.0
    closes = _zero_time(loop[: shut[0] + 1], time[: shut[0] + 1], period)
    # Backwards in time, the rising flank is a falling one.
    opens = -_zero_time(loop[shut[-1] :][::-1], -time[shut[-1] :][::-1], period)
    closed = max(opens - closes, 0.0)
    return peak, period + peak_time - closes - closed, closes - peak_time, closed


def _zero_time(flank: Float64s, time: Float64s, period: float) -> float:
    """When a falling flank, which runs from the peak to the first closed frame, reaches zero.

    The open frames say so; the closed one only bounds it. Any segmenter loses a slit narrower than a pixel, which
    ends the flank early, so the line through its last clear frames may run slightly past that bound.
    """
    last_open = len(flank) - 2
    estimates = [(time[last_open] + time[-1]) / 2] if last_open < 1 else [time[last_open]]
    # Extrapolate from the last open frame, and from the last above 15% and 30% of the peak. The latest answer counts.
    clear = [int(np.flatnonzero(flank > share * flank[0])[-1]) for share in (0.15, 0.3)]
    for near, latest in [(last_open, time[-1]), *((frame, time[-1] + 0.01 * period) for frame in clear)]:
        if near < 1 or flank[near] >= flank[near - 1]:
            continue
        step = time[near] - time[near - 1]
        slope, curve = (flank[near] - flank[near - 1]) / step, 0.0
        if near >= 2:  # a flank that steepens arrives sooner than its chord
            earlier = (flank[near - 1] - flank[near - 2]) / (time[near - 1] - time[near - 2])
            curve = min((slope - earlier) / (time[near] - time[near - 2]), 0.0)
        slope += curve * step
        to_root = 2 * flank[near] / (np.sqrt(slope**2 - 4 * curve * flank[near]) - slope)  # of that parabola
        estimates.append(min(time[near] + to_root, latest))
    return float(max(estimates))


def _vertex(before: float, after: float, *values: float) -> tuple[float, float]:
    """Time and height of the top of a parabola through three samples at `before`, 0 and `after`."""
    if min(-before, after) < 0.25:  # samples so close, across the seam, fix no curve
        return 0.0, values[1]
    rise, fall = (values[0] - values[1]) / before, (values[2] - values[1]) / after
    curve = (fall - rise) / (after - before)
    if curve >= 0:
        return 0.0, values[1]
    slope = fall - curve * after
    return -slope / (2 * curve), values[1] - slope**2 / (4 * curve)


def cycle_measures(area_px: Floats, cycles: Cycles, fps: float) -> dict[str, Float64s]:
    """Each measure of the waveform's shape, with one value for each cycle. docs/video.md defines them."""
    area = np.asarray(area_px, dtype=np.float64)
    bounds = np.ceil([cycles.start, cycles.stop]).astype(int)
    shapes = [_shape(area[start:stop], period) for start, stop, period in zip(*bounds, cycles.period, strict=True)]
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


def symmetry_measures(left: Floats, right: Floats, cycles: Cycles) -> dict[str, Float64s]:
    """How alike the two folds move in each cycle, from their areas or distances to the midline.

    Amplitude symmetry is the smaller range over the larger. Phase asymmetry is the share of a
    period by which the left fold lags; it is NaN when a fold hardly moves.
    """
    sizes = np.array([cycles.swing(left), cycles.swing(right)])
    with np.errstate(invalid="ignore"):
        symmetry = sizes.min(axis=0) / sizes.max(axis=0)
    lag = np.angle(cycles.phase(right) * cycles.phase(left).conj()) / (2 * np.pi)
    return {"amplitude_symmetry": symmetry, "phase_asymmetry": np.where(symmetry > _LEAST_SYMMETRY, lag, np.nan)}


def perturbation_percent(values: Float64s, cycles: Cycles) -> float:
    """Mean difference between neighbouring cycles over the mean; NaN with under three pairs."""
    steps = np.abs(np.diff(values))[np.diff(cycles.segment) == 0]
    return float(100 * steps.mean() / values.mean()) if len(steps) >= 3 else np.nan
