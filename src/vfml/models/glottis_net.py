"""A compact U-Net, and the scaling of frames that it expects."""

import copy
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vfml.signals.arrays import Float32s, Image

WORKING_SIDE_PX = 512
CELL_PX = 8
"""The side of the cells in which the network first locates the glottis."""


def working_size(shape: tuple[int, ...]) -> tuple[int, int]:
    """The (height, width) at which the network sees a frame: its own, unless both sides exceed 512."""
    scale = min(1.0, WORKING_SIDE_PX / min(shape))
    return round(shape[0] * scale), round(shape[1] * scale)


def brightness_table(grey: Image) -> Float32s:
    """The network's input for each of the 256 grey levels of one frame.

    Dividing by the frame's RMS removes the exposure; the square root spreads the dark levels,
    where the glottis is.
    """
    rms = cv2.norm(grey, cv2.NORM_L2) / np.sqrt(grey.size)
    brightness = np.sqrt(np.arange(256) / max(rms, 1.0))
    return (2.5 * (brightness - 0.9)).astype(np.float32)  # a typical pixel lies near 0


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class GlottisNet(nn.Module):
    """U-Net from grey frames (n, 1, h, w) to logits of the same shape.

    Level i has `widths[i]` channels at 1 / 2**(i + 1) of the frame's size. No layer runs at full
    size, where an ordinary U-Net spends most of its time: the head predicts a 2 x 2 block of
    pixels at each position instead. Skips are added, not concatenated. Both sides of a frame must
    be multiples of `stride`.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.stride = 2 ** len(widths)
        steps = list(pairwise(widths))
        self.stem = _layer(1, widths[0], kernel=6, stride=2)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, stride=2), _layer(coarse, coarse)) for fine, coarse in steps
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.up = nn.ModuleList(_layer(fine, fine) for fine, _ in steps)
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)
        # Says where the glottis may be, so that the costly fine levels can skip everything else.
        self.locator = nn.Conv2d(widths[2], 1, 1)
        for last in (self.head, self.locator):
            assert last.bias is not None
            nn.init.constant_(last.bias, -4.0)  # about 1% of a frame is glottis

    def _rise(self, coarse: Tensor, skips: Sequence[Tensor], levels: range) -> Tensor:
        for level in reversed(levels):
            wide = F.interpolate(self.narrow[level](coarse), scale_factor=2.0)
            coarse = self.up[level](wide.add_(skips[level]))
        return coarse

    def locate(self, frames: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits that each 8 x 8 cell touches the glottis, and the three maps `outline` needs."""
        skips = [self.stem(frames)]
        for down in self.down:
            skips.append(down(skips[-1]))
        cells = self._rise(skips[-1], skips, range(2, len(self.up)))
        return self.locator(cells), [*skips[:2], cells]

    def outline(self, maps: Sequence[Tensor]) -> Tensor:
        """Pixel logits from the maps of `locate`, or from the same window of each of them."""
        return F.pixel_shuffle(self.head(self._rise(maps[2], maps, range(2))), 2)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Pixel logits and cell logits."""
        cells, maps = self.locate(frames)
        return self.outline(maps), cells

    def folded(self) -> Self:
        """A copy for prediction only, with each batch norm merged into its convolution."""
        net = copy.deepcopy(self).eval()
        for layer in list(net.modules()):
            if isinstance(layer, nn.Sequential) and isinstance(layer[1], nn.BatchNorm2d):
                layer[0] = nn.utils.fuse_conv_bn_eval(layer[0], layer[1])  # type: ignore[type-var]
                del layer[1]
        return net.requires_grad_(False)


@contextmanager
def single_threaded_workers(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """A pool whose threads each run torch on one core."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(before)


def threads_on(device: torch.device, jobs: int) -> int:
    """How many of ``jobs`` threads may use the device at once. Torch's backend for Apple's GPUs is not thread-safe."""
    return 1 if device.type == "mps" else jobs


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
