"""Glottis segmentation at 256 x 256 beside an ordinary U-Net with widths 32 to 256, in frames per second.

Usage: segmentation.py [RUN], where RUN is a finished cnn_glottis run. Without one, a network of the default size is
first trained briefly on simulated frames: our speed depends on the glottis being found. With VFML_DATA and RUN the
frames are those of a real clip.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from harness import compare, figure, seconds
from torch import nn

from vfml.datasets.simulated_video import SimulatedFrames
from vfml.datasets.video import Video
from vfml.engine import Engine
from vfml.models.glottis_net import has_bfloat16
from vfml.models.segmenter import Segmenter
from vfml.models.unet import UNet
from vfml.segmentation.frames import collect_frames
from vfml.segmentation.training import train
from vfml.signals.video.synthesis import SimulatedLarynx


def block(inputs, outputs):
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)),
    )


class Ordinary(nn.Module):
    """Widths 32 to 256 over a bottleneck of 512: 7.8 M weights. Its speed does not depend on their values."""

    def __init__(self, widths=(32, 64, 128, 256)):
        super().__init__()
        self.down = nn.ModuleList(map(block, (1, *widths), widths))
        self.bottom = block(widths[-1], 2 * widths[-1])
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1])
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[::-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x):
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for widen, up in zip(self.widen, self.up, strict=True):
            x = up(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


@torch.inference_mode()
def peer_seconds(frames, dtype, layout):
    """Per frame, at the better of two batch sizes."""
    net = Ordinary().eval().to(dtype, memory_format=layout)

    def work(count):
        batch = torch.from_numpy(np.array(frames[:count]))[:, None].to(dtype, memory_format=layout) / 255
        return (net(batch) > 0).numpy()

    return min(seconds(lambda count=count: work(count)) / count for count in (1, 4))


def main():
    jobs = torch.get_num_threads()
    larynx = SimulatedLarynx(height_px=256, width_px=256, length_px=100, duration_s=0.01, voiced_s=((-1, 1),))
    frames = list(larynx.frames(grey=True))
    if len(sys.argv) > 1:
        segmenter = Segmenter.load(sys.argv[1], jobs)
        if data := os.environ.get("VFML_DATA"):
            frames = list(Video.open(Path(data) / "hsv_clips" / "96.mp4").frames(grey=True))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            cohort = SimulatedFrames(subjects=12).cohort(Path(scratch))
            examples, _ = collect_frames(cohort, Path(scratch), frames_per_video=1, fps=None, engine=Engine(jobs))
            segmenter = Segmenter(train(examples, UNet(steps=250, learning_rate=0.015), jobs=jobs)[0], jobs)
    frames = (frames * 40)[:1000]
    open_share = np.mean([mask.any() for mask in segmenter(frames[:120])])
    assert open_share > 0.3, "the network finds no glottis, so it would skip work"
    ours = seconds(lambda: sum(1 for _ in segmenter(frames))) / len(frames)
    job = "Segment one 256 x 256 frame"
    compare(job, ours, "U-Net, widths 32 to 256", peer_seconds(frames, torch.float32, torch.contiguous_format), "100x")
    if has_bfloat16(torch.device("cpu")):
        tuned = peer_seconds(frames, torch.bfloat16, torch.channels_last)
        compare(job, ours, "the same U-Net with our bfloat16 and memory layout", tuned)
    figure(f"Segmentation on {jobs} core(s), glottis found in {open_share:.0%} of frames", f"{1 / ours:.0f} frames/s")


main()
