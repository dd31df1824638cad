"""Fold edges from kymograms, by k-means on red, green and gradient (after Yousef et al.).

A strip is the glottis cut out of a frame, upright and free of drift. In a stack of strips
(frames, rows, columns), each row is the kymogram of one cross-section.
"""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from vfml.signals.video.survey import Image, Map, Stretch

GRADIENT_STEP_PX = 8
_SWAY_S = 0.008  # smoothing that removes the lowest f0 and keeps a tremor
_FAINT_S = 0.0005
_KMEANS_SAMPLE = 20_000
_CHUNK_FRAMES = 64  # keeps the working arrays in the processor's cache


def cut_strips(frames: Iterable[Image], stretch: Stretch, drift_px: NDArray[np.float64]) -> Image:
    """The strips of a stretch's frames: (frames, rows, columns, channels)."""
    strips = []
    for frame, drift in zip(frames, drift_px[stretch.start : stretch.stop], strict=True):
        to_frame = stretch.to_frame.copy()
        to_frame[:, 2] += drift
        strips.append(
            cv2.warpAffine(
                frame,
                to_frame,
                stretch.region.shape[::-1],
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
        )
    return np.array(strips, dtype=np.uint8).reshape(len(strips), *stretch.region.shape, -1)


def cluster_edges(strips: Image, region: NDArray[np.bool_], fps: float) -> tuple[Map, Map]:
    """Column of the image-left and image-right edge in each frame and row; NaN where closed.

    `strips` are grey or RGB. Blue is left out, being mostly noise in a larynx.
    """
    channels = [_denoised(strips[..., channel]) for channel in range(min(2, strips.shape[-1]))]
    levels = [_tissue_level(channel, region) for channel in channels]

    def features(frames: NDArray[np.intp]) -> list[Map]:
        # Clipping at the tissue's level removes glints, which would claim a cluster of their own.
        shades = [np.minimum(c[frames] * level, 1) for c, level in zip(channels, levels, strict=True)]
        red, step = shades[0], GRADIENT_STEP_PX
        wide = np.pad(red, ((0, 0), (0, 0), (step, step)), mode="edge")
        rise = np.maximum(wide[..., : -2 * step], red) + np.maximum(wide[..., 2 * step :], red)
        for other in (frames - step, frames + step):
            rise += np.clip(channels[0][other.clip(0, len(strips) - 1)] * levels[0], red, 1)
        return [*shades, rise / 4 - red]

    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(strips))[:_CHUNK_FRAMES])
    sample = np.column_stack([feature[:, region].ravel() for feature in features(chosen)])
    weights, offset = _boundary(sample[:: len(sample) // _KMEANS_SAMPLE + 1])
    edges = []
    for start in range(0, len(strips), _CHUNK_FRAMES):
        chunk = features(np.arange(start, min(start + _CHUNK_FRAMES, len(strips))))
        depth = sum((w * feature for w, feature in zip(weights, chunk, strict=True)), offset)
        inside = np.where(region, depth, np.float32(-1e3))
        edges.append([*find_edges(np.asarray(depth), region), inside.max(axis=-1), inside.argmax(axis=-1)])
    left, right, deepest, column = np.concatenate(edges, axis=1, dtype=np.float32)
    return _with_faint_slits(left, right, deepest, column, max(1, round(_FAINT_S * fps)))


def _with_faint_slits(left: Map, right: Map, deepest: Map, column: Map, frames: int) -> tuple[Map, Map]:
    """Blur keeps a slit under a pixel wide out of the dark cluster, which would shorten every open phase.

    So for a few `frames` around an opening, a row is as wide as it is darker than its own closed state.
    """
    closed = np.minimum(np.percentile(deepest, 5, axis=0), -1e-9)
    share = np.minimum(1 - deepest / closed, 1).astype(np.float32)
    is_open = np.isfinite(left)
    centre = np.where(is_open, (left + right) / 2, column)
    window = np.ones((2 * frames + 1, 1), np.uint8)
    highest, lowest = (cv2.dilate(np.where(is_open, sign * centre, np.float32(-1e3)), window) for sign in (1, -1))
    continues = (centre < highest + 1.5) & (centre > -lowest - 1.5)
    faint = continues & (share > 0.35) & ~(right - left >= share)
    return np.where(faint, centre - share / 2, left), np.where(faint, centre + share / 2, right)


def _denoised(stack: Image) -> Image:
    """Smooth more along the folds than across them, where a narrow slit would be lost."""
    tall = np.ascontiguousarray(stack).reshape(-1, stack.shape[-1])
    return np.asarray(cv2.GaussianBlur(tall, (3, 5), 0.5, sigmaY=1.3)).reshape(stack.shape)


def _tissue_level(stack: Image, region: NDArray[np.bool_]) -> Map:
    """One over the brightness of the folds beside the glottis in each row, as (rows, 1)."""
    typical = np.median(stack[:: len(stack) // 32 + 1], axis=0)
    beside = (cv2.dilate(region.astype(np.uint8), np.ones((1, 7), np.uint8)) > 0) & ~region
    rows = np.flatnonzero(beside.any(axis=1))
    level = [np.median(typical[row, beside[row]]) for row in rows]
    every_row = np.interp(np.arange(len(region)), rows, level)[:, None]
    smooth = cv2.GaussianBlur(every_row, (1, 0), 1, sigmaY=len(region) / 12)
    return np.asarray(1 / np.maximum(smooth, 1), dtype=np.float32)


def _boundary(sample: Map) -> tuple[Map, np.float32]:
    """Two-means, as the plane between the centres: weights @ x + offset > 0 in the darker one."""
    start = (sample[:, :1] < (sample[:, 0].min() + 1) / 2).astype(np.int32)
    if start.min() == start.max():
        return np.zeros(sample.shape[1], np.float32), np.float32(-1)
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 1e-3)
    _, _, centres = cv2.kmeans(sample, 2, start, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    glottis, tissue = centres[np.argsort(centres[:, 0])]
    return glottis - tissue, np.float32((tissue @ tissue - glottis @ glottis) / 2)


def find_edges(depth: Map, region: NDArray[np.bool_]) -> tuple[Map, Map]:
    """Where `depth` crosses zero on either side of its peak in each row, between pixels.

    Only the positive run around the peak counts, so a shadow beside the glottis is left out.
    """
    allowed = region.copy()
    allowed[:, [0, -1]] = False
    depth = np.where(allowed, depth, np.minimum(depth, np.float32(-1e-6)))
    left, right = np.full((2, *depth.shape[:-1]), np.nan, dtype=np.float32)
    peak = depth.argmax(axis=-1)
    is_open = np.take_along_axis(depth, peak[..., None], axis=-1)[..., 0] > 0
    lines, peak = depth[is_open], peak[is_open, None]
    columns, line = np.arange(depth.shape[-1]), np.arange(len(lines))
    outside = lines <= 0
    after = (outside & (columns > peak)).argmax(axis=1)
    before = columns[-1] - (outside & (columns < peak))[:, ::-1].argmax(axis=1)
    for edge, outer, inward in ((left, before, 1), (right, after, -1)):
        out, inside = lines[line, outer], lines[line, outer + inward]
        edge[is_open] = outer + inward * out / (out - inside)
    return left, right


def fit_midline(left: Map, right: Map, fps: float) -> NDArray[np.float64]:
    """The column of the midline in each frame and row: the straight line on which the folds come closest.

    It follows the slow sway of the glottis against the tissue around it, which motion compensation cannot see.
    """
    width = np.nan_to_num(right - left)
    moment = (np.nan_to_num((left + right) / 2 - _closest_line(left, right)) * width).sum(axis=1)
    sums = np.column_stack([moment, width.sum(axis=1)])
    moment, area = cv2.GaussianBlur(sums, (1, 0), 1, sigmaY=_SWAY_S * fps).T
    sway = ((moment - area * moment.sum() / area.sum()) / (area + 0.02 * area.max()))[:, None].astype(np.float32)
    return np.asarray(_closest_line(left - sway, right - sway) + sway)


def _closest_line(left: Map, right: Map) -> NDArray[np.float64]:
    width = np.nan_to_num(right - left)
    closeness = (width > 0) / (width + 1) ** 3
    rows = np.flatnonzero(closeness.any(axis=0))
    closeness = closeness[:, rows]
    centre = (np.nan_to_num(left + right)[:, rows] / 2 * closeness).sum(0) / closeness.sum(0)
    weight = trust = np.sqrt(width.std(axis=0)[rows] + 0.01)
    for _ in range(5):  # reweighted, so that a shadow in a few rows cannot tilt the line
        line = np.polyfit(rows, centre, min(1, len(rows) - 1), w=trust)
        trust = weight / np.hypot(1, centre - np.polyval(line, rows))
    return np.asarray(np.polyval(line, np.arange(width.shape[1])), dtype=np.float64)
