"""Fold edges from kymograms, by k-means on red, green and gradient (after Yousef et al.).

A strip is the glottis cut out of a frame, upright and free of drift. In a stack of strips
(frames, rows, columns), each row is the kymogram of one cross-section. A pixel's `depth` is how far
it lies on the glottis's side of the boundary between the clusters: positive in the glottis.

The widths of the smoothing and the thresholds were set by trial.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from vfml.signals.arrays import Bools, Float32s, Float64s, Image, Indices
from vfml.signals.video.survey import Stretch

GRADIENT_STEP_PX = 8
_SWAY_S = 0.008  # smoothing that removes the lowest f0 and keeps a tremor
_FAINT_S = 0.0005  # how long before and after an opening a faint slit is looked for,
_FAINT_REACH_PX = 1.5  # how far from the opening's centre,
_LEAST_FAINT_PX = 0.35  # and the narrowest that counts
_FAR_BELOW = np.float32(-1e3)  # loses every comparison with a depth or a column
_KMEANS_SAMPLE = 20_000
_CHUNK_FRAMES = 64  # keeps the working arrays in the processor's cache


def cut_out(image: np.ndarray, to_image: Float64s, shape: tuple[int, ...]) -> np.ndarray:
    """A piece of this (rows, columns) `shape`. `to_image` (2 x 3) takes its (column, row) to the image's (x, y)."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def cut_strips(frames: Iterable[Image], stretch: Stretch, drift_px: Float64s) -> Image:
    """The strips of a stretch's frames: (frames, rows, columns, channels). `drift_px` is the whole video's."""
    to_frames = np.tile(stretch.to_frame, (stretch.stop - stretch.start, 1, 1))
    to_frames[:, :, 2] += drift_px[stretch.start : stretch.stop]
    strips = [cut_out(frame, warp, stretch.region.shape) for frame, warp in zip(frames, to_frames, strict=True)]
    return np.array(strips, dtype=np.uint8).reshape(len(strips), *stretch.region.shape, -1)


def cluster_edges(strips: Image, region: Bools, fps: float) -> tuple[Float32s, Float32s]:
    """Column of the image-left and image-right edge in each frame and row; NaN where closed.

    `strips` are grey or RGB. Blue is left out, being mostly noise in a larynx.
    """
    channels = [_denoised(strips[..., channel]) for channel in range(min(2, strips.shape[-1]))]
    gains = [_tissue_gain(channel, region) for channel in channels]

    def features(frames: Indices) -> list[Float32s]:
        """Red, green if there is any, and the gradient of red, each as (frames, rows, columns)."""
        # Clipping at the tissue's level removes glints, which would claim a cluster of their own.
        shades = [np.minimum(channel[frames] * gain, 1) for channel, gain in zip(channels, gains, strict=True)]
        # The gradient is the mean rise to four neighbours: left and right, then earlier and later.
        red, step = shades[0], GRADIENT_STEP_PX
        padded = np.pad(red, ((0, 0), (0, 0), (step, step)), mode="edge")
        neighbours = np.maximum(padded[..., : -2 * step], red) + np.maximum(padded[..., 2 * step :], red)
        for other in (frames - step, frames + step):
            neighbours += np.clip(channels[0][other.clip(0, len(strips) - 1)] * gains[0], red, 1)
        return [*shades, neighbours / 4 - red]

    chosen = np.sort(np.random.default_rng(0).permutation(len(strips))[:_CHUNK_FRAMES])
    sample = np.column_stack([feature[:, region].ravel() for feature in features(chosen)])  # (pixels, features)
    weights, offset = _boundary(sample[:: len(sample) // _KMEANS_SAMPLE + 1])
    edges = []
    for start in range(0, len(strips), _CHUNK_FRAMES):
        chunk = features(np.arange(start, min(start + _CHUNK_FRAMES, len(strips))))
        depth = sum((weight * feature for weight, feature in zip(weights, chunk, strict=True)), offset)
        inside = np.where(region, depth, _FAR_BELOW)
        edges.append([*find_edges(np.asarray(depth), region), inside.max(axis=-1), inside.argmax(axis=-1)])
    left, right, deepest, column = np.concatenate(edges, axis=1, dtype=np.float32)
    return _with_faint_slits(left, right, deepest, column, max(1, round(_FAINT_S * fps)))


def _with_faint_slits(
    left: Float32s, right: Float32s, deepest: Float32s, column: Float32s, frames: int
) -> tuple[Float32s, Float32s]:
    """Blur keeps a slit under a pixel wide out of the dark cluster, which would shorten every open phase.

    So for a few `frames` around an opening, a row is as wide as it is darker than its own closed state. `deepest` is
    the row's greatest depth, and `column` where that lies. All arrays are (frames, rows).
    """
    closed_depth = np.minimum(np.percentile(deepest, 5, axis=0), -1e-9)
    width = np.minimum(1 - deepest / closed_depth, 1).astype(np.float32)
    is_open = np.isfinite(left)
    centre = np.where(is_open, (left + right) / 2, column)
    # Dilation is a running maximum: here, of the open centres in the frames nearby.
    window = np.ones((2 * frames + 1, 1), np.uint8)
    rightmost = cv2.dilate(np.where(is_open, centre, _FAR_BELOW), window)
    leftmost = -cv2.dilate(np.where(is_open, -centre, _FAR_BELOW), window)
    continues = (centre < rightmost + _FAINT_REACH_PX) & (centre > leftmost - _FAINT_REACH_PX)
    faint = continues & (width > _LEAST_FAINT_PX) & ~(right - left >= width)  # a closed row's edges are NaN
    return np.where(faint, centre - width / 2, left), np.where(faint, centre + width / 2, right)


def _denoised(stack: Image) -> Image:
    """Smooth more along the folds than across them, where a narrow slit would be lost."""
    tall = np.ascontiguousarray(stack).reshape(-1, stack.shape[-1])
    return np.asarray(cv2.GaussianBlur(tall, (3, 5), 0.5, sigmaY=1.3)).reshape(stack.shape)


def _tissue_gain(stack: Image, region: Bools) -> Float32s:
    """One over the brightness of the folds beside the glottis in each row, as (rows, 1)."""
    typical = np.median(stack[:: len(stack) // 32 + 1], axis=0)  # of up to 32 frames
    beside = (cv2.dilate(region.astype(np.uint8), np.ones((1, 7), np.uint8)) > 0) & ~region
    rows = np.flatnonzero(beside.any(axis=1))
    level = [np.median(typical[row, beside[row]]) for row in rows]
    every_row = np.interp(np.arange(len(region)), rows, level)[:, None]
    smooth = cv2.GaussianBlur(every_row, (1, 0), 1, sigmaY=len(region) / 12)
    return np.asarray(1 / np.maximum(smooth, 1), dtype=np.float32)


def _boundary(sample: Float32s) -> tuple[Float32s, np.float32]:
    """Two-means, as the plane between the centres: weights @ x + offset > 0 in the darker one."""
    start = (sample[:, :1] < (sample[:, 0].min() + 1) / 2).astype(np.int32)  # the darker half of red's range
    if start.min() == start.max():
        return np.zeros(sample.shape[1], np.float32), np.float32(-1)
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 1e-3)
    _, _, centres = cv2.kmeans(sample, 2, start, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    glottis, tissue = centres[np.argsort(centres[:, 0])]
    return glottis - tissue, np.float32((tissue @ tissue - glottis @ glottis) / 2)


def find_edges(depth: Float32s, region: Bools) -> tuple[Float32s, Float32s]:
    """Where `depth` crosses zero on either side of its peak in each row, between pixels.

    Only the positive run around the peak counts, so a shadow beside the glottis is left out.
    `depth` is (frames, rows, columns). The left and right columns are (frames, rows), and NaN where a row is closed.
    """
    allowed = region.copy()
    allowed[:, [0, -1]] = False
    depth = np.where(allowed, depth, np.minimum(depth, np.float32(-1e-6)))
    left, right = np.full((2, *depth.shape[:-1]), np.nan, dtype=np.float32)
    peak = depth.argmax(axis=-1)
    is_open = np.take_along_axis(depth, peak[..., None], axis=-1)[..., 0] > 0
    lines, peak = depth[is_open], peak[is_open, None]  # (open rows of all frames, columns)
    columns, line = np.arange(depth.shape[-1]), np.arange(len(lines))
    # The nearest column of tissue on each side of the peak. The outermost columns always are tissue.
    tissue = lines <= 0
    after = (tissue & (columns > peak)).argmax(axis=1)
    before = columns[-1] - (tissue & (columns < peak))[:, ::-1].argmax(axis=1)
    for edge, outer, inward in ((left, before, 1), (right, after, -1)):
        outer_depth, inner_depth = lines[line, outer], lines[line, outer + inward]
        edge[is_open] = outer + inward * outer_depth / (outer_depth - inner_depth)
    return left, right


def fit_midline(left: Float32s, right: Float32s, fps: float) -> Float64s:
    """The column of the midline in each frame and row: the straight line on which the folds come closest.

    It follows the slow sway of the glottis against the tissue around it, which motion compensation cannot see.
    """
    width = np.nan_to_num(right - left)
    off_line = np.nan_to_num((left + right) / 2 - _closest_line(left, right))
    sums = np.column_stack([(off_line * width).sum(axis=1), width.sum(axis=1)])
    moment, area = cv2.GaussianBlur(sums, (1, 0), 1, sigmaY=_SWAY_S * fps).T  # smoothed over time
    # The opening's offset from its usual place. The floor takes it to zero where the glottis stays closed.
    sway = (moment - area * moment.sum() / area.sum()) / (area + 0.02 * area.max())
    sway = sway[:, None].astype(np.float32)
    return np.asarray(_closest_line(left - sway, right - sway) + sway)


def _closest_line(left: Float32s, right: Float32s) -> Float64s:
    """A column for each row: the line through the centres of the narrowest openings."""
    width = np.nan_to_num(right - left)
    closeness = (width > 0) / (width + 1) ** 3
    rows = np.flatnonzero(closeness.any(axis=0))
    closeness = closeness[:, rows]
    centre = (np.nan_to_num(left + right)[:, rows] / 2 * closeness).sum(axis=0) / closeness.sum(axis=0)
    weight = movement = np.sqrt(width.std(axis=0)[rows] + 0.01)
    for _ in range(5):  # reweighted, so that a shadow in a few rows cannot tilt the line
        line = np.polyfit(rows, centre, deg=min(1, len(rows) - 1), w=weight)
        weight = movement / np.hypot(1, centre - np.polyval(line, rows))
    return np.asarray(np.polyval(line, np.arange(width.shape[1])), dtype=np.float64)
