"""Errors of the classical path on simulated videos, written as MJPEG and read back, against their known truth."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets.simulated_video import random_larynx, write_video
from vfml.datasets.video import Video
from vfml.signals.video.measures import measure_vibration
from vfml.signals.video.tracing import trace_glottis
from vfml.signals.video.waveform import voiced_segments_s


def errors(seed, folder):
    rng = np.random.default_rng([1, seed])
    larynx = random_larynx("healthy", rng)
    voiced_s = (rng.uniform(0.02, 0.04), rng.uniform(0.15, 0.17))
    larynx = replace(
        larynx,
        f0_hz=np.exp(rng.uniform(np.log(90), np.log(350))),
        open_quotient=rng.uniform(0.4, 0.8),
        gap=0,
        drift_px=rng.uniform(2, 8),
        noise=rng.uniform(2, 10),
        colour=seed % 2 == 0,
        duration_s=0.2,
        voiced_s=(voiced_s,),
    )
    if seed % 3 == 0:
        larynx = replace(larynx, height_px=256, width_px=256, length_px=1.6 * larynx.length_px)
    write_video(folder / "video.avi", larynx.frames())
    trace = trace_glottis(Video.open(folder / "video.avi"), larynx.fps)
    vibration = measure_vibration(trace)
    ((onset_s, offset_s),) = voiced_segments_s(trace.area_px, vibration.cycles, larynx.fps)
    return {
        "f0, %": 100 * (vibration.summary["f0_hz"] / larynx.f0_hz - 1),
        "open quotient": vibration.summary["open_quotient"] - larynx.open_quotient,
        "drift in the worst frame, px": np.hypot(*(trace.drift_px - larynx.drift).T).max(),
        "onset, ms": 1000 * (onset_s - voiced_s[0]),
        "offset, ms": 1000 * (offset_s - voiced_s[1]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.DataFrame([errors(seed, Path(scratch)) for seed in range(30)])
    within = table.abs() <= [1, 0.05, 1, 10, 10]
    summary = {
        "mean": table.mean(),
        "median size": table.abs().median(),
        "worst": table.abs().max(),
        "within limit": within.sum(),
    }
    print(pd.DataFrame(summary).round(3))
