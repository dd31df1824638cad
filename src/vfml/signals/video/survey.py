"""The first pass over a video: when the folds vibrate, where they are, and how they drift.

Frames are shrunk, and taken in blocks that hold a cycle or more. A block gives two maps: `dark`, how much darker than
the tissue around it a pixel gets, and `swing`, how much that changes. Blocks with swing are added up into stretches,
and the glottis is located in each stretch's sums.

The thresholds have no published source. They were set by trial, on simulated videos and seven real clips.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vfml.signals.arrays import Bools, Float32s, Float64s, Image
from vfml.signals.video.motion import DriftTracker, drift_per_frame

BLOCK_S = 0.016  # holds a whole cycle of the lowest voices
_LEAST_BLOCK_FRAMES = 16
# A longer vocalisation gets a new midline every so often. This also bounds the memory.
STRETCH_FRAMES = 1024
_SURVEY_SIDE_PX = 150  # frames are shrunk to about this size

# A block vibrates if its greatest swing passes this share of the tissue's brightness, or of a mask's range.
_LEAST_SWING, _LEAST_MASK_SWING = 0.06, 0.25
# Shares of the greatest swing, above which a pixel ...
_MOVING_SWING = 0.15  # may belong to the glottis,
_UNTRACKED_SWING = 0.3  # is no landmark for the drift,
_CORE_SWING = 0.6  # surely belongs to the glottis.
# Shares of the core's darkness, above which a still pixel is a gap beside the moving part, or a chink in line with it.
_GAP_DARKNESS, _CHINK_DARKNESS = 0.85, 0.7
_JOINED_GAP_PX = 12  # how far sideways a gap is followed to join two moving edges
_INLIER_SDS = (3, 6)  # how far a moving pixel may lie from the centre, across and along the glottis
# Shares of the glottis's length: how far a gap or chink may reach, and the tissue kept on either side.
_REACH, _BESIDE = 0.3, 0.12
_MOST_ROWS = 160  # of a strip; a longer glottis is sampled more coarsely
_SIDEWAYS, _LENGTHWAYS = (1, 3), (3, 1)  # kernels, as (rows, columns)


@dataclass(frozen=True)
class Stretch:
    """Frames `start` to `stop` of one vocalisation, with the upright strip that holds the glottis.

    `to_frame` (2 x 3) takes a strip's (column, row) to a frame's (x, y), before the drift is added.
    Row 0 is posterior. `region` marks the pixels of the strip that the glottis ever covers.
    """

    start: int
    stop: int
    to_frame: Float64s
    region: Bools

    @property
    def step_px(self) -> float:
        """Frame pixels per strip pixel."""
        return float(np.hypot(*self.to_frame[:, 0]))


@dataclass(frozen=True)
class Survey:
    """The stretches with movement at the glottis, and each frame's (x, y) drift."""

    stretches: list[Stretch]
    drift_px: Float64s


@dataclass
class _Block:
    """Frames `start` to `stop`: each pixel's sum, and its least and greatest value (in the masks, if `masked`)."""

    start: int
    stop: int
    masked: bool
    total: Float32s
    low: Image
    high: Image


@dataclass
class _Sums:
    """A growing stretch: its blocks' maps, added up in the position of the first."""

    start: int
    stop: int
    swing: Float32s
    dark: Float32s
    shift_px: Float64s


def survey(frames: Iterable[tuple[Image, Image | None]], shape: tuple[int, int], fps: float) -> Survey:
    """Survey grey frames of one `shape`, each with a segmenter's mask (0 or 255) or None, in constant memory."""
    shrink = max(1, round((shape[0] * shape[1]) ** 0.5 / _SURVEY_SIDE_PX))
    block_frames = max(_LEAST_BLOCK_FRAMES, min(round(BLOCK_S * fps), STRETCH_FRAMES // 2))
    tracker = DriftTracker()
    centres: list[float] = []  # the frames at which the drift was measured
    shifts: list[Float64s] = []
    located: list[Stretch] = []
    located_shifts: list[Float64s] = []  # the drift at which each was located
    sums: _Sums | None = None

    def close(done: _Sums, frames_seen: int) -> None:
        continues = located and located[-1].stop == done.start
        if continues and frames_seen - done.start < STRETCH_FRAMES // 2:  # a short rest joins the stretch before
            located[-1] = replace(located[-1], stop=done.stop)
        else:
            located.append(_locate(done, shrink))
            located_shifts.append(done.shift_px)

    for block in _blocks(frames, block_frames, shrink):
        mean = block.total / np.float32(block.stop - block.start)
        swing, dark, vibrates = _mask_maps(block) if block.masked else _shade_maps(block, mean)
        if 2 * (block.stop - block.start) > block_frames or not centres:
            moving = (swing > _UNTRACKED_SWING * swing.max()) & vibrates
            shifts.append(tracker.follow(mean, moving))
            centres.append((block.start + block.stop - 1) / 2)
        elif sums is not None:  # the video's last few frames are too few to judge
            vibrates = True
        if sums is not None and (not vibrates or sums.stop - sums.start >= STRETCH_FRAMES):
            close(sums, block.stop)
            sums = None
        if vibrates:
            sums = sums or _Sums(block.start, block.stop, np.zeros_like(swing), np.zeros_like(dark), tracker.shift_px)
            undo_drift = np.column_stack([np.eye(2), sums.shift_px - tracker.shift_px])
            sums.swing += cv2.warpAffine(swing, undo_drift, swing.shape[::-1])
            sums.dark += cv2.warpAffine(dark, undo_drift, dark.shape[::-1])
            sums.stop = block.stop
    frame_count = block.stop
    if sums is not None:
        close(sums, frame_count)

    drift_px = drift_per_frame(np.array(centres), np.array(shifts) * shrink, frame_count)
    stretches: list[Stretch] = []
    next_starts = [stretch.start for stretch in located[1:]] + [frame_count]
    for stretch, shift, next_start in zip(located, located_shifts, next_starts, strict=False):
        # The first and last cycles are too small to show in their blocks, so take one block more.
        start = max(stretch.start - block_frames, stretches[-1].stop if stretches else 0)
        stop = min(stretch.stop + block_frames, next_start)
        # The tracker counts from the middle of the first block, and `drift_px` from frame 0.
        stretch.to_frame[:, 2] -= shift * shrink + drift_px[round(centres[0])]
        stretches.append(replace(stretch, start=start, stop=stop))
    return Survey(stretches, drift_px)


def _blocks(frames: Iterable[tuple[Image, Image | None]], block_frames: int, shrink: int) -> Iterator[_Block]:
    """A block for every `block_frames` shrunk, denoised frames, and one for the rest."""
    block = None
    for index, (grey, mask) in enumerate(frames):
        small = _shrunk(grey, shrink)
        watched = small if mask is None else _shrunk(mask, shrink)
        if block is None:
            block = _Block(index, index, mask is not None, np.zeros(small.shape, np.float32), watched.copy(), watched)
        cv2.accumulate(small, block.total)
        np.minimum(block.low, watched, out=block.low)
        np.maximum(block.high, watched, out=block.high)
        block.stop = index + 1
        if block.stop - block.start == block_frames:
            yield block
            block = None
    if block is not None:
        yield block


def _shrunk(image: Image, shrink: int) -> Image:
    if shrink == 1:
        return np.asarray(cv2.GaussianBlur(image, (5, 5), 0))
    height, width = (side // shrink for side in image.shape)
    whole = image[: height * shrink, : width * shrink]
    small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(small, (3, 3), 0))


def _mask_maps(block: _Block) -> tuple[Float32s, Float32s, bool]:
    """As `_shade_maps`, with a segmenter's masks in the place of darkness."""
    swing = (block.high - block.low) / np.float32(255)
    return swing, np.divide(block.high, 255, dtype=np.float32), bool(swing.max() > _LEAST_MASK_SWING)


def _shade_maps(block: _Block, mean: Float32s) -> tuple[Float32s, Float32s, bool]:
    """Where the picture is sometimes darker than the tissue around it, and sometimes not.

    Glints vary far more than the glottis does, so only variation below the tissue's level counts.
    Returns that swing, the darkness at its deepest, and whether the swing stands out from noise.
    """
    # Closing fills in whatever is dark and narrower than a quarter of the picture, which leaves the tissue's level.
    side = round(mean.size**0.5 / 4) | 1
    tissue = cv2.morphologyEx(block.low, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    scale = tissue + np.float32(0.3 * mean.mean() + 1)  # the floor keeps the noise of unlit corners small
    dark = (tissue - block.low) / scale
    swing = (np.minimum(block.high, tissue) - block.low) / scale
    lit = mean >= 0.5 * mean.mean()
    noise = np.median(((block.high - block.low) / scale)[lit])  # most lit pixels are still: their range is noise
    swing = np.maximum(swing - 1.5 * noise, 0)
    swing = np.pad(swing[2:-2, 2:-2], 2)  # codecs flicker at the frame's border
    return swing * dark, dark, bool(swing.max() > _LEAST_SWING + 0.5 * noise)


def _locate(sums: _Sums, shrink: int) -> Stretch:
    """The glottis is the strongest patch of swing, with any lasting dark gap that adjoins it."""
    dark = sums.dark / np.median(sums.dark[sums.swing > _CORE_SWING * sums.swing.max()])
    moving = _moving_part(sums.swing, dark > _GAP_DARKNESS)

    # Turn both maps upright, on a canvas with room all around. `step` is in the survey's pixels, like `length`.
    points = _points(moving)
    centre, basis = _axis(points, sums.swing[moving])
    upright = (points - centre) @ basis  # (points, 2): across and along
    length = np.ptp(upright[:, 1]) + 1
    step = max(1 / shrink, length / _MOST_ROWS)
    room = 0.5 * length + 12
    to_survey = np.column_stack([basis * step, centre + basis @ (upright.min(axis=0) - room)])
    size = np.ceil((np.ptp(upright, axis=0) + 2 * room) / step).astype(int).tolist()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moving = cv2.warpAffine(moving * np.uint8(255), to_survey, size, flags=flags) > 100  # covered by about 40%
    dark = cv2.warpAffine(dark, to_survey, size, flags=flags)

    region = _with_gap_and_chink(moving, dark, reach=round(_REACH * length / step))
    margin = 2 * round(1 / step) + 1  # one pixel of the survey on each side
    region = cv2.dilate(region, np.ones((margin, margin), np.uint8))

    # Crop to the region, with some fold on either side to compare it with.
    x, y, width, height = cv2.boundingRect(region)
    beside = round(max(8, _BESIDE * length / step))
    left, top = max(x - beside, 0), max(y - 2, 0)
    to_frame = np.column_stack([to_survey[:, :2], to_survey @ (left, top, 1)]) * shrink
    to_frame[:, 2] += (shrink - 1) / 2  # the centre of a shrunk pixel
    return Stretch(sums.start, sums.stop, to_frame, region[top : y + height + 2, left : x + width + beside] > 0)


def _moving_part(swing: Float32s, gap: Bools) -> Bools:
    """The pixels of the strongest patch of swing, and those that swing in line with it."""
    moving = swing > _MOVING_SWING * swing.max()
    # Nodules and mucus cut a glottis in two, and a gap parts its edges; the pieces belong together.
    bridge = np.ones((round(swing.size**0.5 / 15) | 1, 3), np.uint8)  # a fifteenth of the picture long
    joined = cv2.dilate(moving.view(np.uint8), bridge) | _grown(moving, gap, _SIDEWAYS, _JOINED_GAP_PX)
    _, patches = cv2.connectedComponents(joined)
    points, weights, patch = _points(moving), swing[moving], patches[moving]  # one row for each moving pixel
    kept = patch == np.bincount(patch, weights**2).argmax()
    for _ in range(2):  # take in what swings on the same line, and drop what lies beside it
        centre, basis = _axis(points[kept], weights[kept])
        offsets = np.abs((points - centre) @ basis)
        sd = np.sqrt(np.average(offsets[kept] ** 2, axis=0, weights=weights[kept] ** 2))
        kept = (offsets <= sd * _INLIER_SDS + 1).all(axis=1)
    moving[moving] = kept
    return moving


def _with_gap_and_chink(moving: Bools, dark: Float32s, reach: int) -> Image:
    """The moving part of an upright glottis, as 0 and 1, grown by up to `reach` pixels into what never closes."""
    gap = dark > _GAP_DARKNESS
    widened = _grown(moving, gap, _SIDEWAYS, reach) > 0
    # A gap must end at a fold. In a row where the darkness runs on, it is a shadow.
    ends_at_fold = (_grown(widened, gap, _SIDEWAYS, 1) == widened).all(axis=1, keepdims=True)
    return _grown(np.where(ends_at_fold, widened, moving), dark > _CHINK_DARKNESS, _LENGTHWAYS, reach)


def _points(mask: Bools) -> Float64s:
    """The (x, y) of each marked pixel, as (pixels, 2)."""
    return np.argwhere(mask)[:, ::-1].astype(float)


def _axis(points: Float64s, weights: Float32s) -> tuple[Float64s, Float64s]:
    """The centre of weighted points, and as columns the directions across and along them (downward)."""
    centre = np.average(points, axis=0, weights=weights)
    spread, axes = np.linalg.eigh((points - centre).T * weights @ (points - centre))
    x, y = axes[:, 1] if spread[1] > 2 * spread[0] else (0.0, 1.0)  # a round patch is taken as upright
    return centre, np.array([[y, x], [-x, y]]) * (1 if y >= 0 else -1)


def _grown(seed: Bools, into: Bools, kernel: tuple[int, int], steps: int) -> Image:
    """`seed` (as 0 and 1) spread through `into` by at most `steps` pixels."""
    grown, allowed = seed.astype(np.uint8), (seed | into).view(np.uint8)
    for _ in range(steps):
        grown = cv2.dilate(grown, np.ones(kernel, np.uint8)) & allowed
    return grown
