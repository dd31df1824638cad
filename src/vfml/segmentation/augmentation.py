"""Random training crops that imitate other endoscopes, cameras and larynges.

The chances and sizes of the changes are our own choices, and have no published source.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from vfml.datasets.video import read_image, read_mask
from vfml.models.glottis_net import brightness_table, working_size
from vfml.segmentation.frames import Frame
from vfml.signals.arrays import Float32s, Float64s, Image, Indices

_CACHED_PX = 2**29  # with their masks, 1 GB; the rest of a large corpus is decoded again when drawn
_NOISE_PX = 512  # the side of the one sheet of noise that crops take theirs from
_CHANCE = {"glottis": 0.85, "haze": 0.6, "blur": 0.2, "noise": 0.6, "mesh": 0.1}
"""How often a crop has each."""


def _load(frame: Frame) -> tuple[Image, Image, Float32s]:
    """The picture and mask at the working size, and the network's input for each grey level."""
    size = working_size(frame.shape)[::-1]
    grey, mask = (
        cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        for image in (read_image(frame.image, grey=True), read_mask(frame.mask))
    )
    return grey, mask, brightness_table(grey)


class CropSampler:
    """Draws augmented crops, most of them around the glottis."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.frames = frames
        self.sizes = np.array([working_size(frame.shape)[::-1] for frame in frames])  # (frames, 2): width, height
        self.load = lru_cache(int(_CACHED_PX / self.sizes.prod(axis=1).mean()))(_load)
        _, subject, counts = np.unique([frame.subject for frame in frames], return_inverse=True, return_counts=True)
        # A subject's frames resemble each other, so twenty of them are not worth twenty subjects.
        weights = counts[subject] ** -0.5
        self.cumulative = np.cumsum(weights) / weights.sum()
        scales = self.sizes[:, 0] / [frame.shape[1] for frame in frames]
        corners, extents = np.hsplit(np.array([frame.box for frame in frames]) * scales[:, None], 2)
        self.centres = corners + extents / 2  # (frames, 2): x, y
        is_open = extents[:, 0] > 0
        # A closed glottis is the hardest negative. The subject's open frames say where it is.
        for index in np.flatnonzero(~is_open):
            known = (subject == subject[index]) & is_open
            self.centres[index] = np.median(self.centres[known], axis=0) if known.any() else self.sizes[index] / 2
        self.noise = np.random.default_rng(0).standard_normal((_NOISE_PX, _NOISE_PX), dtype=np.float32)

    def batch(self, count: int, height: int, width: int, rng: np.random.Generator) -> tuple[Float32s, Float32s]:
        """Inputs and soft targets, each (count, 1, height, width)."""
        inputs = np.empty((count, 1, height, width), dtype=np.float32)
        targets, size = np.empty_like(inputs), (width, height)
        for row, index in enumerate(np.searchsorted(self.cumulative, rng.random(count))):
            grey, mask, table = self.load(self.frames[index])
            warp = self._warp(index, np.array(size), rng)
            inputs[row, 0] = self._relight(cv2.warpAffine(grey, warp, size), table, rng)
            # Interpolated masks keep the edge's position to a fraction of a pixel.
            targets[row, 0] = cv2.warpAffine(mask, warp, size)
        return inputs, np.clip(targets * (2 / 255) - 0.5, 0, 1)

    def _warp(self, index: int, size: Indices, rng: np.random.Generator) -> Float64s:
        """The affine map (2, 3) from a frame to a crop: turned, zoomed, stretched, perhaps mirrored, and moved."""
        angle_rad = rng.normal(0, 0.25)
        zoom = np.exp(rng.uniform(-0.35, 0.35) + rng.uniform(-0.15, 0.15, 2))
        zoom[0] *= rng.choice((-1, 1))
        cos, sin = np.cos(angle_rad), np.sin(angle_rad)
        linear = np.array([[cos, -sin], [sin, cos]]) * zoom
        if rng.random() < _CHANCE["glottis"]:
            source, target = self.centres[index], size * rng.uniform(0.2, 0.8, 2)
        else:
            source, target = rng.random(2) * self.sizes[index], size / 2
        return np.column_stack([linear, target - linear @ source])

    def _relight(self, grey: np.ndarray, table: Float32s, rng: np.random.Generator) -> Float32s:
        """The network's input for a crop, under another light and camera."""
        height, width = grey.shape
        black = table[0]
        level = (table - black) / -black  # 0 for black
        haze = rng.random() ** 4 * (rng.random() < _CHANCE["haze"])  # stray light, or a raised black level
        gamma = np.exp(rng.normal(0, 0.2))
        level = np.sqrt((level ** (2 * gamma) + haze) / (1 + haze))
        image = np.asarray(cv2.LUT(grey, level.astype(np.float32)), dtype=np.float32)
        shading = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.1, (3, 3))).astype(np.float32)  # overall, and by zone
        image *= cv2.resize(shading * -black, (width, height))
        if rng.random() < _CHANCE["blur"]:
            image = np.asarray(cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.2)))
        if rng.random() < _CHANCE["noise"]:  # also restores the grain that interpolation smoothed away
            top, left = rng.integers(0, _NOISE_PX - height), rng.integers(0, _NOISE_PX - width)
            image += self.noise[top : top + height, left : left + width] * min(rng.exponential(0.05), 0.3)
        if rng.random() < _CHANCE["mesh"]:  # the mesh of a fibre bundle, or a colour sensor's mosaic
            down, across = (np.cos(np.arange(side) * rng.uniform(0.8, np.pi)) for side in grey.shape)
            image *= 1 + np.outer(down * rng.uniform(0, 0.12), across).astype(np.float32)
        return np.asarray(image + black, dtype=np.float32)
