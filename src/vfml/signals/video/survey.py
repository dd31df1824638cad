"""The first pass over a video: when the folds vibrate, where they are, and how they drift."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from vfml.signals.video.motion import DriftTracker, drift_per_frame

Image = NDArray[np.uint8]
Map = NDArray[np.float32]

BLOCK_S = 0.016  # holds a whole cycle of the lowest voices
# A longer vocalisation gets a new midline every so often. This also bounds the memory.
STRETCH_FRAMES = 1024
_SURVEY_SIDE_PX = 150
_LEAST_SWING = 0.06
_MOST_ROWS = 160


@dataclass(frozen=True)
class Stretch:
    """Frames `start` to `stop` of one vocalisation, with the upright strip that holds the glottis.

    `to_frame` (2 x 3) takes a strip's (column, row) to a frame's (x, y), before the drift is added.
    Row 0 is posterior. `region` marks the pixels of the strip that the glottis ever covers.
    """

    start: int
    stop: int
    to_frame: NDArray[np.float64]
    region: NDArray[np.bool_]

    @property
    def step_px(self) -> float:
        """Frame pixels per strip pixel."""
        return float(np.hypot(*self.to_frame[:, 0]))


@dataclass(frozen=True)
class Survey:
    """The stretches with movement at the glottis, and each frame's (x, y) drift."""

    stretches: list[Stretch]
    drift_px: NDArray[np.float64]


@dataclass
class _Block:
    start: int
    stop: int
    total: Map
    low: Image
    high: Image


@dataclass
class _Sums:
    """A growing stretch: its blocks' maps, added up in the position of the first."""

    start: int
    stop: int
    swing: Map
    dark: Map
    shift_px: NDArray[np.float64]


def survey(frames: Iterable[tuple[Image, Image | None]], fps: float) -> Survey:
    """Survey grey frames, each with a segmenter's mask (0 or 255) or None, in constant memory."""
    tracker = DriftTracker()
    centres: list[float] = []
    shifts: list[NDArray[np.float64]] = []
    closed: list[tuple[Stretch, NDArray[np.float64]]] = []
    sums: _Sums | None = None
    count, shrink = 0, 1

    def close(done: _Sums) -> None:
        if closed and closed[-1][0].stop == done.start and count - done.start < STRETCH_FRAMES // 2:
            closed[-1] = replace(closed[-1][0], stop=done.stop), closed[-1][1]
        else:
            closed.append((_locate(done, shrink), done.shift_px))

    length = max(16, min(round(BLOCK_S * fps), STRETCH_FRAMES // 2))
    for block, masked, shrink in _blocks(frames, length):  # noqa: B007 (`close` reads it)
        count = block.stop
        mean = block.total / np.float32(block.stop - block.start)
        swing, dark, active = _mask_maps(block) if masked else _shade_maps(block, mean)
        if 2 * (block.stop - block.start) > length or not centres:
            moving = swing > 0.3 * swing.max() if active else np.zeros(swing.shape, dtype=bool)
            shifts.append(tracker.follow(mean, moving))
            centres.append((block.start + block.stop - 1) / 2)
        elif sums is not None:  # the video's last few frames are too few to judge
            active = True
        if sums is not None and (not active or sums.stop - sums.start >= STRETCH_FRAMES):
            close(sums)
            sums = None
        if active:
            sums = sums or _Sums(block.start, block.stop, 0 * swing, 0 * dark, tracker.shift_px)
            back = np.column_stack([np.eye(2), sums.shift_px - tracker.shift_px])
            sums.swing += cv2.warpAffine(swing, back, swing.shape[::-1])
            sums.dark += cv2.warpAffine(dark, back, dark.shape[::-1])
            sums.stop = block.stop
    if sums is not None:
        close(sums)

    drift_px = drift_per_frame(np.array(centres), np.array(shifts) * shrink, count)
    first_px = drift_px[round(centres[0])] if centres else np.zeros(2)
    stretches: list[Stretch] = []
    for index, (stretch, shift) in enumerate(closed):
        # The first and last cycles are too small to show in their blocks, so take one block more.
        start = max(stretch.start - length, stretches[-1].stop if stretches else 0)
        stop = min(stretch.stop + length, closed[index + 1][0].start if closed[index + 1 :] else count)
        to_frame = stretch.to_frame.copy()
        to_frame[:, 2] -= shift * shrink + first_px
        stretches.append(Stretch(start, stop, to_frame, stretch.region))
    return Survey(stretches, drift_px)


def _blocks(frames: Iterable[tuple[Image, Image | None]], length: int) -> Iterator[tuple[_Block, bool, int]]:
    """Sum, least and greatest value of each pixel over every `length` shrunk, denoised frames."""
    block, masked, shrink = None, False, 1
    for index, (grey, mask) in enumerate(frames):
        masked, shrink = mask is not None, max(1, round(grey.size**0.5 / _SURVEY_SIDE_PX))
        small = _shrunk(grey, shrink)
        watched = small if mask is None else _shrunk(mask, shrink)
        if block is None:
            block = _Block(index, index, np.zeros(small.shape, np.float32), watched.copy(), watched)
        cv2.accumulate(small, block.total)
        np.minimum(block.low, watched, out=block.low)
        np.maximum(block.high, watched, out=block.high)
        block.stop = index + 1
        if block.stop - block.start == length:
            yield block, masked, shrink
            block = None
    if block is not None:
        yield block, masked, shrink


def _shrunk(image: Image, shrink: int) -> Image:
    if shrink == 1:
        return np.asarray(cv2.GaussianBlur(image, (5, 5), 0))
    height, width = (side // shrink for side in image.shape)
    whole = image[: height * shrink, : width * shrink]
    small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(small, (3, 3), 0))


def _mask_maps(block: _Block) -> tuple[Map, Map, bool]:
    swing = (block.high - block.low) / np.float32(255)
    return swing, np.divide(block.high, 255, dtype=np.float32), bool(swing.max() > 0.25)


def _shade_maps(block: _Block, mean: Map) -> tuple[Map, Map, bool]:
    """Where the picture is sometimes darker than the tissue around it, and sometimes not.

    Glints vary far more than the glottis does, so only variation below the tissue's level counts.
    Returns that swing, the darkness at its deepest, and whether the swing stands out from noise.
    """
    side = round(mean.size**0.5 / 4) | 1
    tissue = cv2.morphologyEx(block.low, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    scale = tissue + np.float32(0.3 * mean.mean() + 1)
    dark = (tissue - block.low) / scale
    swing = (np.minimum(block.high, tissue) - block.low) / scale
    lit = mean >= 0.5 * mean.mean()
    noise = np.median(((block.high - block.low) / scale)[lit])
    swing = np.pad(np.maximum(swing - 1.5 * noise, 0)[2:-2, 2:-2], 2)  # codecs flicker at the frame's border
    return swing * dark, dark, bool(swing.max() > _LEAST_SWING + 0.5 * noise)


def _locate(sums: _Sums, shrink: int) -> Stretch:
    """The glottis is the strongest patch of swing, with any lasting dark gap that adjoins it."""
    swing, peak = sums.swing, sums.swing.max()
    moving = swing > 0.15 * peak
    dark = sums.dark / np.median(sums.dark[swing > 0.6 * peak])
    gap = dark > 0.85
    # Nodules and mucus cut a glottis in two, and a gap parts its edges; the pieces belong together.
    bridge = np.ones((round(swing.size**0.5 / 15) | 1, 3), np.uint8)
    _, patches = cv2.connectedComponents(cv2.dilate(moving.view(np.uint8), bridge) | _grown(moving, gap, (1, 3), 12))
    main = patches == np.bincount(patches[moving], swing[moving] ** 2).argmax()
    points, weights, kept = np.argwhere(moving)[:, ::-1].astype(float), swing[moving], main[moving]
    for _ in range(2):  # take in what swings on the same line, and drop what lies beside it
        centre, basis = _axis(points[kept], weights[kept])
        offsets = np.abs((points - centre) @ basis)
        spread = np.sqrt(np.average(offsets[kept] ** 2, axis=0, weights=weights[kept] ** 2))
        kept = (offsets <= spread * (3, 6) + 1).all(axis=1)
    moving[moving], points = kept, points[kept]
    centre, basis = _axis(points, weights[kept])
    upright = (points - centre) @ basis
    length = np.ptp(upright[:, 1]) + 1
    step = max(1 / shrink, length / _MOST_ROWS)
    room = 0.5 * length + 12
    to_survey = np.column_stack([basis * step, centre + basis @ (upright.min(axis=0) - room)])
    size = np.ceil((np.ptp(upright, axis=0) + 2 * room) / step).astype(int).tolist()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moving = cv2.warpAffine(moving * np.uint8(255), to_survey, size, flags=flags) > 100
    dark = cv2.warpAffine(dark, to_survey, size, flags=flags)
    gap = dark > 0.85

    # Sideways, a gap must end at a fold; darkness that runs on is a shadow. A chink lies behind the moving part.
    reach = round(0.3 * length / step)
    wide = _grown(moving, gap, (1, 3), reach)
    bounded = (_grown(wide > 0, gap, (1, 3), 1) == wide).all(axis=1, keepdims=True)
    region = _grown(np.where(bounded, wide > 0, moving), dark > 0.7, (3, 1), reach)
    margin = 2 * round(1 / step) + 1
    region = cv2.dilate(region, np.ones((margin, margin), np.uint8))
    x, y, width, height = cv2.boundingRect(region)
    beside = round(max(8, 0.12 * length / step))
    x, y, right, bottom = max(x - beside, 0), max(y - 2, 0), x + width + beside, y + height + 2
    to_frame = np.column_stack([to_survey[:, :2], to_survey @ (x, y, 1)]) * shrink
    to_frame[:, 2] += (shrink - 1) / 2
    return Stretch(sums.start, sums.stop, to_frame, region[y:bottom, x:right] > 0)


def _axis(points: NDArray[np.float64], weights: Map) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The centre of weighted points, and as columns the directions across and along them (downward)."""
    centre = np.average(points, axis=0, weights=weights)
    spread, axes = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    x, y = axes[:, 1] if spread[1] > 2 * spread[0] else (0.0, 1.0)
    return centre, np.array([[y, x], [-x, y]]) * (1 if y >= 0 else -1)


def _grown(seed: NDArray[np.bool_], into: NDArray[np.bool_], kernel: tuple[int, int], steps: int) -> Image:
    """`seed` (as 0 and 1) spread through `into` by at most `steps` pixels."""
    grown, allowed = seed.astype(np.uint8), (seed | into).view(np.uint8)
    for _ in range(steps):
        grown = cv2.dilate(grown, np.ones(kernel, np.uint8)) & allowed
    return grown
