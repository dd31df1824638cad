"""`vfml extract features=hsv` on a simulated 256 x 256 video, and on one ten times as long."""

import tempfile
from itertools import chain, repeat
from pathlib import Path

from harness import command, figure

from vfml.datasets.simulated_video import write_video
from vfml.signals.video.synthesis import SimulatedLarynx

# Whole cycles without drift, so that the clip can be looped.
larynx = SimulatedLarynx(
    height_px=256,
    width_px=256,
    length_px=100,
    f0_hz=200,
    duration_s=0.05,
    drift_px=0,
    colour=False,
    voiced_s=((-1, 1),),
)
loop = list(larynx.frames())
with tempfile.TemporaryDirectory() as scratch:
    for frames in (2_000, 20_000):
        path = Path(scratch) / f"{frames}.avi"
        write_video(path, chain.from_iterable(repeat(loop, frames // len(loop))))
        wall_s, peak_mb = command(
            "extract", "features=hsv", "features.fps=4000", f"input={path}", f"workspace={scratch}"
        )
        figure(
            f"Measure a video of {frames:,} frames, classical path, with figures",
            f"{wall_s:.1f} s, {peak_mb:.0f} MB",
            "constant memory",
        )
