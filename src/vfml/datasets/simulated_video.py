"""Simulated high-speed videos of healthy folds, nodules and paralysis, and single frames of them with masks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from vfml.datasets.simulation import Simulation
from vfml.datasets.video import MASK_ENDING, write_image
from vfml.errors import require_number
from vfml.progress import track
from vfml.signals.arrays import Image
from vfml.signals.video.synthesis import SimulatedLarynx
from vfml.store.files import write_json

CONDITIONS = ("healthy", "nodules", "paralysis")


def random_larynx(condition: str, rng: np.random.Generator, *, sex: str = "f", effect: float = 1.0) -> SimulatedLarynx:
    """A person with this condition. Mild cases overlap the healthy range, and `effect=0` makes all alike."""
    severity = effect * rng.uniform(0.15, 1)
    nodules = severity if condition == "nodules" else 0.0
    paralysis = severity if condition == "paralysis" else 0.0
    return SimulatedLarynx(
        f0_hz=(210 if sex == "f" else 125) * rng.lognormal(0, 0.12),
        open_quotient=rng.uniform(0.45, 0.7),
        length_px=rng.uniform(52, 76),
        amplitude=rng.uniform(0.07, 0.11),
        gap=rng.uniform(0, 0.02) * (rng.random() < 0.4) + 0.03 * nodules + 0.06 * paralysis,
        nodule=0.06 * nodules,
        right_mobility=rng.uniform(0.8, 1.2) * max(1 - 0.8 * paralysis, 0.05),
        left_lag=rng.normal(0, 0.025) + 0.12 * paralysis,
        jitter=rng.uniform(0.002, 0.008) * (1 + nodules + 2 * paralysis),
        shimmer=rng.uniform(0.01, 0.03) * (1 + nodules + paralysis),
        angle_deg=rng.normal(0, 10),
        drift_px=rng.uniform(1, 5),
        noise=rng.uniform(2, 7),
        voiced_s=((rng.uniform(0.01, 0.04), np.inf),),
        seed=int(rng.integers(2**31)),
    )


def write_video(path: Path, frames: Iterable[Image], codec: str = "mjpeg") -> None:
    """Write RGB or grey frames with a playback rate of 25 frames/s, as clinical systems do."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"qmin": "3", "qmax": "3", "flags": "+bitexact"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.thread_count = 1
        for index, image in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else "gray")))
        container.mux(stream.encode())


@dataclass(frozen=True, kw_only=True)
class SimulatedVideos(Simulation):
    """One vowel onset per person at 4,000 frames/s, with camera drift and noise. Either fold may be paralysed."""

    name: ClassVar[str] = "sim_hsv"

    subjects: int = 60
    duration_s: float = 0.12
    effect: float = 1.0

    def render(self, folder: Path) -> pd.DataFrame:
        require_number("dataset.duration_s", self.duration_s, at_least=0.08, at_most=60)
        rows = []
        for index in track(range(self.subjects), "Rendering videos", self.subjects):
            rng = np.random.default_rng([self.seed, index])
            # The conditions take turns, and so do the sexes within each.
            label, sex, subject = CONDITIONS[index % 3], "fm"[index // 3 % 2], f"S{index + 1:03}"
            larynx = replace(random_larynx(label, rng, sex=sex, effect=self.effect), duration_s=self.duration_s)
            mirror = rng.choice((-1, 1))
            frames = (np.ascontiguousarray(frame[:, ::mirror]) for frame in larynx.frames())
            write_video(folder / f"{subject}.avi", frames)
            write_json(folder / f"{subject}.json", {"fps": larynx.fps})
            person = {"subject": subject, "label": label, "sex": sex, "age": int(rng.integers(20, 75))}
            rows.append({"path": f"{subject}.avi", **person, "fps": larynx.fps})
        return pd.DataFrame(rows)


@dataclass(frozen=True, kw_only=True)
class SimulatedFrames(Simulation):
    """Frames with their true masks, grey and colour, in three sizes."""

    name: ClassVar[str] = "sim_glottis"
    labelled: ClassVar[bool] = False

    subjects: int = 30
    frames: int = 10

    def render(self, folder: Path) -> pd.DataFrame:
        rows = []
        for index in range(self.subjects):
            rng = np.random.default_rng([self.seed, index])
            height, width = ((128, 96), (160, 120), (200, 144))[rng.integers(3)]
            larynx = random_larynx(CONDITIONS[index % 3], rng)
            length_px, subject = larynx.length_px * height / 128, f"S{index + 1:03}"
            larynx = replace(larynx, height_px=height, width_px=width, length_px=length_px, colour=index % 2 == 0)
            # From frame 200 on, the onset is over.
            for frame in sorted(rng.permutation(np.arange(200, len(larynx.time_s)))[: self.frames]):
                image, mask = f"{subject}/{frame}.png", f"{subject}/{frame}{MASK_ENDING}.png"
                write_image(folder / image, larynx.frame(frame))
                write_image(folder / mask, larynx.mask(frame))
                rows.append({"path": image, "mask": mask, "subject": subject})
        return pd.DataFrame(rows)
