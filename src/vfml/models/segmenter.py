"""A trained network at work: masks for frames of any size, and the file it is kept in."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from vfml.errors import InputError
from vfml.models.glottis_net import (
    GlottisNet,
    best_device,
    brightness_table,
    has_bfloat16,
    single_threaded_workers,
    working_size,
)
from vfml.signals.arrays import Image

WEIGHTS = "model.safetensors"
FORMAT_VERSION = 1
_CELL_PX = 8
_LEAST_CELL_LOGIT = -2.0


class Segmenter:
    """Call it with grey frames to get their masks (0 or 255), in order and in constant memory."""

    def __init__(self, net: GlottisNet, jobs: int = 1) -> None:
        self.net = net
        self.jobs = jobs
        self._device = best_device()
        self._dtype = torch.bfloat16 if has_bfloat16(self._device) else torch.float32
        self._fast = net.folded().to(self._device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._batch_px = 2**20 if self._device.type == "cpu" else 2**23

    def save(self, path: Path) -> None:
        about = {"format_version": FORMAT_VERSION, "widths": self.net.widths}
        tensors = {name: tensor.contiguous() for name, tensor in self.net.state_dict().items()}
        save_file(tensors, path, {"vfml": json.dumps(about)})

    @classmethod
    def load(cls, path: Path | str, jobs: int = 1) -> Segmenter:
        """From a finished run's folder, or from its weights file."""
        path = weights_file(Path(path))
        try:
            with safe_open(path, "pt") as file:
                about = json.loads(file.metadata()["vfml"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} has format version {about['format_version']}. Upgrade vfml.")
            with torch.device("meta"):  # so that false widths cannot claim memory
                net = GlottisNet(about["widths"])
            net.load_state_dict(tensors, assign=True)
        except InputError:
            raise
        except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError):
            raise InputError(f"{path} is damaged or is not a vfml segmenter. Restore it, or train again.") from None
        return cls(net.eval(), jobs)

    def __call__(self, frames: Iterable[Image]) -> Iterator[Image]:
        running: deque[Future[list[Image]]] = deque()
        with single_threaded_workers(self.jobs) as pool:
            for shape, alike in groupby(frames, key=lambda frame: frame.shape):
                count = max(1, self._batch_px // (shape[0] * shape[1]))
                while batch := list(islice(alike, count)):
                    running.append(pool.submit(self._segment, batch))
                    if len(running) > self.jobs:
                        yield from running.popleft().result()
            while running:
                yield from running.popleft().result()

    @torch.inference_mode()
    def _segment(self, frames: list[Image]) -> list[Image]:
        native = frames[0].shape
        height, width = working_size(native)
        below, beside = -height % self.net.stride, -width % self.net.stride
        inputs = np.empty((len(frames), height + below, width + beside), np.float32)
        for frame, row in zip(frames, inputs, strict=True):
            if (height, width) != native:
                frame = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
            cv2.LUT(cv2.copyMakeBorder(frame, 0, below, 0, beside, cv2.BORDER_CONSTANT), brightness_table(frame), row)
        batch = torch.from_numpy(inputs)[..., None].permute(0, 3, 1, 2).to(self._device, self._dtype)
        cells, maps = self._fast.locate(batch)
        likely = (cells[:, 0] > _LEAST_CELL_LOGIT).cpu().numpy()
        masks = [np.zeros(native, np.uint8) for _ in frames]
        if not likely.any():
            return masks
        # One cell of margin for the glottis, and one more that the fine levels' kernels read.
        rows, columns = _window(likely.any(axis=0), margin=2)
        windows = [
            level[..., rows.start * zoom : rows.stop * zoom, columns.start * zoom : columns.stop * zoom]
            for level, zoom in zip(maps, (4, 2, 1), strict=True)
        ]
        logits = self._fast.outline(windows)[:, 0].float().cpu().numpy()
        for index in np.flatnonzero(likely.any(axis=(1, 2))):
            whole = np.full(inputs.shape[1:], -10, np.float32)
            whole[_in_pixels(rows), _in_pixels(columns)] = logits[index]
            own = tuple(map(_in_pixels, _window(likely[index], margin=1)))
            kept = np.full_like(whole, -10)
            kept[own] = whole[own]
            kept = kept[:height, :width]
            masks[index] = cv2.compare(kept if kept.shape == native else cv2.resize(kept, native[::-1]), 0, cv2.CMP_GT)
        return masks


def _window(cells: np.ndarray, margin: int) -> tuple[slice, slice]:
    """The box around the marked cells, in even cells: each new size costs the backend a new kernel."""
    x, y, width, height = cv2.boundingRect(cells.view(np.uint8))
    step = 4 if margin > 1 else 1
    top, left = max(y - margin, 0) // step * step, max(x - margin, 0) // step * step
    return slice(top, -(-(y + height + margin) // step) * step), slice(left, -(-(x + width + margin) // step) * step)


def _in_pixels(cells: slice) -> slice:
    return slice(cells.start * _CELL_PX, cells.stop * _CELL_PX)


def weights_file(path: Path) -> Path:
    """The weights in a run's folder, or `path` itself if it is a file."""
    file = path / WEIGHTS if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{path} holds no trained segmenter. Name the folder that experiment=cnn_glottis printed.")
    return file
