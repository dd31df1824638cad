"""Random training crops that imitate other endoscopes, cameras and larynges."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from vfml.datasets.video import read_image, read_mask
from vfml.models.glottis_net import brightness_table, working_size
from vfml.segmentation.frames import Frame
from vfml.signals.arrays import Image

_CACHED_PX = 2**29  # with their masks, 1 GB; the rest of a large corpus is decoded again when drawn


def _load(frame: Frame) -> tuple[Image, Image, NDArray[np.float32]]:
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
        self.sizes = np.array([working_size(frame.shape)[::-1] for frame in frames])
        self.load = lru_cache(int(_CACHED_PX / self.sizes.prod(axis=1).mean()))(_load)
        _, subject, counts = np.unique([frame.subject for frame in frames], return_inverse=True, return_counts=True)
        # A subject's frames resemble each other, so twenty of them are not worth twenty subjects.
        weights = counts[subject] ** -0.5
        self.cumulative = np.cumsum(weights) / weights.sum()
        scale = self.sizes[:, :1] / [[frame.shape[1]] for frame in frames]
        boxes = np.array([frame.box for frame in frames]) * scale
        self.centres = boxes[:, :2] + boxes[:, 2:] / 2
        # A closed glottis is the hardest negative. The subject's open frames say where it is.
        for index in np.flatnonzero(boxes[:, 2] == 0):
            known = (subject == subject[index]) & (boxes[:, 2] > 0)
            middle = self.sizes[index] / 2
            self.centres[index] = np.median(self.centres[known], axis=0) if known.any() else middle
        self.noise = np.random.default_rng(0).standard_normal((512, 512), dtype=np.float32)

    def batch(
        self, count: int, height: int, width: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Inputs and soft targets, each (count, 1, height, width)."""
        inputs = np.empty((count, 1, height, width), dtype=np.float32)
        targets = np.empty_like(inputs)
        for row, index in enumerate(np.searchsorted(self.cumulative, rng.random(count))):
            (grey, mask, table), size = self.load(self.frames[index]), (width, height)
            warp = self._warp(index, np.array(size), rng)
            inputs[row, 0] = self._relight(cv2.warpAffine(grey, warp, size), table, rng)
            # Interpolated masks keep the edge's position to a fraction of a pixel.
            targets[row, 0] = cv2.warpAffine(mask, warp, size)
        return inputs, np.clip(targets * (2 / 255) - 0.5, 0, 1)

    def _warp(self, index: int, size: NDArray[np.int_], rng: np.random.Generator) -> NDArray[np.float64]:
        angle = rng.normal(0, 0.25)
        zoom = np.exp(rng.uniform(-0.35, 0.35) + rng.uniform(-0.15, 0.15, 2))
        zoom[0] *= rng.choice((-1, 1))
        cos, sin = np.cos(angle), np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]) * zoom
        if rng.random() < 0.85:
            source, target = self.centres[index], size * rng.uniform(0.2, 0.8, 2)
        else:
            source, target = rng.random(2) * self.sizes[index], size / 2
        return np.column_stack([linear, target - linear @ source])

    def _relight(
        self, grey: NDArray[np.generic], table: NDArray[np.float32], rng: np.random.Generator
    ) -> NDArray[np.float32]:
        height, width = grey.shape
        black = table[0]
        level = (table - black) / -black
        haze = rng.random() ** 4 * (rng.random() < 0.6)  # stray light, or a raised black level
        level = np.sqrt((level ** (2 * np.exp(rng.normal(0, 0.2))) + haze) / (1 + haze))
        image = np.asarray(cv2.LUT(grey, level.astype(np.float32)), dtype=np.float32)
        shading = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.1, (3, 3))).astype(np.float32)
        image *= cv2.resize(shading * -black, (width, height))
        if rng.random() < 0.2:
            image = np.asarray(cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.2)))
        if rng.random() < 0.6:  # also restores the grain that interpolation smoothed away
            top, left = rng.integers(0, 512 - height), rng.integers(0, 512 - width)
            image += self.noise[top : top + height, left : left + width] * min(rng.exponential(0.05), 0.3)
        if rng.random() < 0.1:  # the mesh of a fibre bundle, or a colour sensor's mosaic
            down, across = (np.cos(np.arange(side) * rng.uniform(0.8, np.pi)) for side in grey.shape)
            image *= 1 + np.outer(down * rng.uniform(0, 0.12), across).astype(np.float32)
        return np.asarray(image + black, dtype=np.float32)
