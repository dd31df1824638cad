"""From the frames of a video to the edges of both folds in each, in two streaming passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from vfml.signals.video.kymography import cluster_edges, cut_strips, find_edges, fit_midline
from vfml.signals.video.survey import Image, Map, Stretch, survey

SECTIONS = 40
KYMOGRAM_POSITIONS = (0.1, 0.3, 0.5, 0.7, 0.9)  # of the glottis's length, from posterior
_KYMOGRAM_S = 0.1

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

    Left and right are the patient's: posterior is at the top, so the left fold is on the right of
    the picture. `edges_px` is (frames, 2, SECTIONS): how far the left and the right fold are from
    the midline, posterior first. `midline_px` is (frames, 2, 2): the (x, y) of its posterior and
    anterior end.
    """

    fps: float
    frame_shape: tuple[int, int]
    area_px: Map
    side_area_px: Map
    edges_px: NDArray[np.float16]
    midline_px: Map
    drift_px: NDArray[np.float64]
    kymograms: Kymograms | None

    @property
    def length_px(self) -> Map:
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

    No more than one stretch of strips is in memory at a time. The classical path finds the glottis
    by its vibration, so it leaves the frames between vocalisations NaN.
    """
    masks = _PackedMasks()
    greys = video.frames(grey=True)
    first = next(greys)
    greys, shape = chain([first], greys), first.shape
    if segmenter is None:
        found = survey(((grey, None) for grey in greys), fps)
    else:
        greys, again = tee(greys)
        found = survey(zip(greys, map(masks.keep, segmenter(again)), strict=True), fps)
    count = len(found.drift_px)
    area = np.array(masks.areas_px if segmenter else [np.nan] * count, dtype=np.float32)
    side_area = np.full((count, 2), np.nan, np.float32)
    edges = np.full((count, 2, SECTIONS), np.nan, np.float16)
    midline = np.full((count, 2, 2), np.nan, np.float32)
    kymograms, strongest = None, 0.0
    frames, position = video.frames(), 0
    for stretch in found.stretches:
        span = slice(stretch.start, stretch.stop)
        wanted = islice(frames, stretch.start - position, stretch.stop - position)
        strips, position = cut_strips(wanted, stretch, found.drift_px), stretch.stop
        if segmenter is None:
            low, high = cluster_edges(strips, stretch.region, fps)
        else:
            cut = cut_strips(masks.unpack(span, shape), stretch, found.drift_px)[..., 0]
            low, high = find_edges(cut - np.float32(127.5), stretch.region)
        rows = np.flatnonzero((high > low).mean(axis=0) > 0.03)
        if len(rows) < 3:
            continue
        middle, step = fit_midline(low, high, fps), stretch.step_px
        sides = np.nan_to_num(np.stack([high - middle, middle - low], axis=1)).astype(np.float32)
        width = sides.sum(axis=1, keepdims=True)
        side_area[span] = np.clip(sides, 0, width).sum(axis=2) * step**2
        area[span] = side_area[span].sum(axis=1)
        edges[span] = _resampled(sides[..., rows[0] : rows[-1] + 1]) * step
        ends = np.stack(np.broadcast_arrays(middle[:, rows[[0, -1]]], [rows[0] - 0.5, rows[-1] + 0.5], 1.0), axis=-1)
        midline[span] = ends @ stretch.to_frame.T + found.drift_px[span, None]
        if (movement := float(np.abs(np.diff(area[span])).sum())) > strongest:
            strongest = movement
            kymograms = _excerpt(strips, stretch, rows, middle, area[span], fps)
    return Trace(fps, shape, area, side_area, edges, midline, found.drift_px, kymograms)


def _resampled(sides: Map) -> Map:
    flat = np.ascontiguousarray(sides).reshape(-1, sides.shape[-1])
    sections = cv2.resize(flat, (SECTIONS, len(flat)), interpolation=cv2.INTER_LINEAR)
    return np.asarray(sections).reshape(*sides.shape[:-1], SECTIONS)


def _excerpt(
    strips: Image,
    stretch: Stretch,
    rows: NDArray[np.intp],
    middle: NDArray[np.float64],
    area_px: Map,
    fps: float,
) -> Kymograms:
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
        x, y, width, height = cv2.boundingRect(mask)
        box = mask[y : y + height, x : x + width]
        self._boxes.append((x, y, width, height, np.packbits(box).tobytes()))
        self.areas_px.append(int(np.count_nonzero(box)))
        return mask

    def unpack(self, span: slice, shape: tuple[int, int]) -> Iterator[Image]:
        for x, y, width, height, bits in self._boxes[span]:
            mask = np.zeros(shape, np.uint8)
            box = np.unpackbits(np.frombuffer(bits, np.uint8), count=width * height)
            mask[y : y + height, x : x + width] = box.reshape(height, width) * 255
            yield mask
