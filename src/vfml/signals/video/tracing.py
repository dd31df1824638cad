"""From the frames of a video to the edges of both folds in each, in two streaming passes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from vfml.signals.arrays import Float32s, Float64s, Image, Indices
from vfml.signals.video.kymography import cluster_edges, cut_strips, find_edges, fit_midline
from vfml.signals.video.survey import Stretch, survey

SECTIONS = 40
KYMOGRAM_POSITIONS = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the glottis's length, from posterior
_KYMOGRAM_S = 0.1
_LEAST_OPEN_SHARE = 0.03  # of the frames, for a row to belong to the glottis; set by trial

MaskSource = Callable[[Iterable[Image]], Iterator[Image]]
"""A segmenter: grey frames in, masks (0 or 255) out, in order."""


class Frames(Protocol):
    """A video that can be read more than once."""

    def frames(self, *, grey: bool = False) -> Iterator[Image]:
        """Each frame in turn: (height, width), or RGB for a colour video unless `grey`."""


@dataclass(frozen=True)
class Kymograms:
    """An excerpt of steady vibration: (positions, frames, columns, channels) from frame `start`.

    The midline is the middle column, and a column is `step_px` frame pixels wide.
    """

    start: int
    images: Image
    step_px: float


@dataclass(frozen=True)
class Trace:
    """The glottis in every frame; NaN where it was not followed.

    Left and right are the patient's: posterior is at the top, so the left fold is on the right of the picture.

    Attributes
    ----------
    fps : float
    frame_shape : tuple of int
        Height and width.
    area_px : (frames,)
    side_area_px : (frames, 2)
        The area to the left and to the right of the midline.
    edges_px : (frames, 2, SECTIONS)
        How far the left and the right fold are from the midline, posterior first.
    midline_px : (frames, 2, 2)
        The (x, y) of its posterior and anterior end.
    drift_px : (frames, 2)
        The (x, y) shift of the larynx since the first frame.
    kymograms : Kymograms or None
        None if no glottis was found.
    """

    fps: float
    frame_shape: tuple[int, int]
    area_px: Float32s
    side_area_px: Float32s
    edges_px: NDArray[np.float16]
    midline_px: Float32s
    drift_px: Float64s
    kymograms: Kymograms | None

    @property
    def length_px(self) -> Float32s:
        """The length of the glottis in each frame."""
        return np.asarray(np.hypot(*(self.midline_px[:, 1] - self.midline_px[:, 0]).T))

    def mask(self, frame: int) -> Image:
        """The edges of one frame drawn back into it, as a mask of 0 and 255."""
        posterior, anterior = self.midline_px[frame]
        if np.isnan(posterior[0]):
            return np.zeros(self.frame_shape, np.uint8)
        length = np.hypot(*(anterior - posterior))
        dx, dy = (anterior - posterior) / length
        y, x = np.indices(self.frame_shape) - posterior[::-1, None, None]
        along, across = (x * dx + y * dy) / length, x * dy - y * dx
        positions = (np.arange(SECTIONS) + 0.5) / SECTIONS
        left, right = (np.interp(along, positions, side) for side in self.edges_px[frame])
        inside = (along >= 0) & (along <= 1) & (across < left) & (across > -right)
        return np.asarray(inside * np.uint8(255))


def section_at(position: float) -> int:
    """The index in `Trace.edges_px` of the cross-section at this share of the length."""
    return min(int(position * SECTIONS), SECTIONS - 1)


def trace_glottis(video: Frames, fps: float, segmenter: MaskSource | None = None) -> Trace:
    """Follow the glottis through a video, with a trained segmenter or else the classical path.

    The video is read twice, and no more than one stretch of strips is in memory at a time.

    Parameters
    ----------
    video
        A `vfml.datasets.video.Video`, or anything else with its method ``frames``. Posterior is at the top.
    fps
        The capture rate, in frames per second.
    segmenter
        Such as ``vfml.models.segmenter.Segmenter.load(run)``. Without one the glottis is found by its vibration, and
        the frames between vocalisations are NaN.

    Returns
    -------
    Trace
        The area, the edges of both folds, the midline and the drift of every frame, in pixels.

    Examples
    --------
    >>> from vfml.signals.video.synthesis import SimulatedLarynx
    >>> trace = trace_glottis(SimulatedLarynx(duration_s=0.04, voiced_s=((-1, 1),)), fps=4000)
    >>> trace.area_px.shape, trace.edges_px.shape, trace.mask(0).shape
    ((160,), (160, 2, 40), (128, 96))
    """
    masks = _PackedMasks()
    greys = video.frames(grey=True)
    first = next(greys)
    greys, shape = chain([first], greys), first.shape
    if segmenter is None:
        surveyed = survey(((grey, None) for grey in greys), shape, fps)
    else:
        greys, again = tee(greys)
        surveyed = survey(zip(greys, map(masks.keep, segmenter(again)), strict=True), shape, fps)
    drift_px, count = surveyed.drift_px, len(surveyed.drift_px)
    area = np.array(masks.areas_px if segmenter else [np.nan] * count, dtype=np.float32)
    side_area = np.full((count, 2), np.nan, np.float32)
    edges = np.full((count, 2, SECTIONS), np.nan, np.float16)
    midline = np.full((count, 2, 2), np.nan, np.float32)
    kymograms, strongest = None, 0.0
    frames, frames_read = video.frames(), 0
    for stretch in surveyed.stretches:
        span = slice(stretch.start, stretch.stop)
        strips = cut_strips(islice(frames, stretch.start - frames_read, stretch.stop - frames_read), stretch, drift_px)
        frames_read = stretch.stop
        # The edges and the midline are columns of the strips, as (frames, rows).
        if segmenter is None:
            low, high = cluster_edges(strips, stretch.region, fps)
        else:
            mask_strips = cut_strips(masks.unpack(span, shape), stretch, drift_px)[..., 0]
            low, high = find_edges(mask_strips - np.float32(255 / 2), stretch.region)
        rows = np.flatnonzero((high > low).mean(axis=0) > _LEAST_OPEN_SHARE)
        if len(rows) < 3:
            continue
        middle = fit_midline(low, high, fps)
        sides = np.nan_to_num(np.stack([high - middle, middle - low], axis=1)).astype(np.float32)  # (frames, 2, rows)
        # Where a fold crosses the midline, the whole width lies on the other side.
        side_area[span] = np.clip(sides, 0, sides.sum(axis=1, keepdims=True)).sum(axis=2) * stretch.step_px**2
        area[span] = side_area[span].sum(axis=1)
        edges[span] = _resampled(sides[..., rows[0] : rows[-1] + 1]) * stretch.step_px
        end_columns, end_rows = middle[:, [rows[0], rows[-1]]], [rows[0] - 0.5, rows[-1] + 0.5]
        ends = np.stack(np.broadcast_arrays(end_columns, end_rows, 1.0), axis=-1)  # (frames, 2 ends, (column, row, 1))
        midline[span] = ends @ stretch.to_frame.T + drift_px[span, None]
        movement = float(np.abs(np.diff(area[span])).sum())
        if movement > strongest:
            strongest = movement
            kymograms = _excerpt(strips, stretch, rows, middle, area[span], fps)
    return Trace(fps, shape, area, side_area, edges, midline, drift_px, kymograms)


def _resampled(sides: Float32s) -> Float32s:
    """From (frames, 2, rows) to (frames, 2, SECTIONS)."""
    flat = np.ascontiguousarray(sides).reshape(-1, sides.shape[-1])
    sections = cv2.resize(flat, (SECTIONS, len(flat)), interpolation=cv2.INTER_LINEAR)
    return np.asarray(sections).reshape(*sides.shape[:-1], SECTIONS)


def _excerpt(
    strips: Image, stretch: Stretch, rows: Indices, middle: Float64s, area_px: Float32s, fps: float
) -> Kymograms:
    """The kymograms of the 0.1 s in which the area changes most, centred on the midline."""
    count = min(len(strips), round(_KYMOGRAM_S * fps))
    travelled = np.cumsum(np.abs(np.diff(area_px, prepend=area_px[0])))
    start = int((travelled[count - 1 :] - travelled[: len(travelled) - count + 1]).argmax())
    half = strips.shape[2] // 2
    images = []
    for position in KYMOGRAM_POSITIONS:
        row = int(rows[0] + position * (rows[-1] + 1 - rows[0]))
        kymogram = np.ascontiguousarray(strips[start : start + count, row])
        x = (middle[start : start + count, row, None] + np.arange(-half, half + 1)).astype(np.float32)
        y = np.indices(x.shape, np.float32)[0]
        images.append(cv2.remap(kymogram, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    stack = np.array(images, dtype=np.uint8).reshape(len(images), count, 2 * half + 1, -1)
    return Kymograms(stretch.start + start, stack, stretch.step_px)


class _PackedMasks:
    """Masks held between the passes as the bits of their bounding boxes: some 200 bytes each."""

    def __init__(self) -> None:
        self.areas_px: list[int] = []
        self._boxes: list[tuple[int, int, int, int, bytes]] = []

    def keep(self, mask: Image) -> Image:
        """Store a mask, and pass it on."""
        x, y, width, height = cv2.boundingRect(mask)
        box = mask[y : y + height, x : x + width]
        self._boxes.append((x, y, width, height, np.packbits(box).tobytes()))
        self.areas_px.append(int(np.count_nonzero(box)))
        return mask

    def unpack(self, span: slice, shape: tuple[int, int]) -> Iterator[Image]:
        """The masks of these frames, at full size."""
        for x, y, width, height, bits in self._boxes[span]:
            mask = np.zeros(shape, np.uint8)
            box = np.unpackbits(np.frombuffer(bits, np.uint8), count=width * height)
            mask[y : y + height, x : x + width] = box.reshape(height, width) * 255
            yield mask
