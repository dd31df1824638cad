"""Simulated matched pairs of women with and without vocal fold nodules, as waveforms or as frame tables."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import soundfile

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.frame_tables import write_frames
from vfml.datasets.simulation import Simulation
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.signals.ambulatory.behaviour import Habits, simulate_day
from vfml.signals.ambulatory.frames import Frames, SplLine
from vfml.signals.ambulatory.source import FRAMES_PER_S
from vfml.signals.ambulatory.synthesis import SyntheticNeck

_PAIR, _PERSON, _DAY, _SENSOR, _NOISE = range(5)
_LIMITS = {"pairs": (2, 1000), "days": (1, 31), "minutes": (0.1, 1440), "affected_share": (0, 1), "effect": (0, 4)}


@dataclass(frozen=True)
class SimulatedDay:
    """One recording, made on demand. It stands in for a file as a ``Recording.source``."""

    seed: int
    pair: int
    member: int
    day: int
    minutes: float
    effect: float
    affected_share: float
    waveform: bool
    version: int

    def random(self, stream: int) -> np.random.Generator:
        place = (self.pair, self.member, self.day)[: min(stream, _DAY) + 1]
        return np.random.default_rng([self.seed, stream, *place])

    @property
    def spl(self) -> SplLine:
        """The sensor sits a little differently each day. 125 dB SPL stays under full scale."""
        slope, full_scale_db = self.random(_SENSOR).normal([1.25, 141], [0.05, 1.5])
        return SplLine(round(float(slope), 3), round(float(full_scale_db), 1))

    def frames(self) -> Frames:
        habits, n_frames = (
            Habits.draw(self.random(_PERSON), self.random(_PAIR)),
            round(self.minutes * 60 * FRAMES_PER_S),
        )
        return simulate_day(habits, n_frames, self.random(_DAY), effect=self.effect, affected_share=self.affected_share)

    def signal(self) -> SyntheticNeck:
        return SyntheticNeck(self.frames(), self.spl, self.random(_NOISE))

    def write(self, path: Path) -> None:
        if not self.waveform:
            write_frames(self.frames(), path)
            return
        signal = self.signal()
        with soundfile.SoundFile(path, "w", signal.rate_hz, 1, "PCM_16") as file:
            for start in range(0, signal.n_samples, 2**20):
                file.write(signal.read(start, min(start + 2**20, signal.n_samples)))


@dataclass(frozen=True, kw_only=True)
class SimulatedNodules(Simulation):
    """Patients differ from controls by ``effect`` (0: not at all) in ``affected_share`` of their five-minute windows.

    With ``waveform`` each day is a 16-bit signal for the real extractor to measure; without, it is a table of frames.
    """

    name: ClassVar[str] = "sim_nodules"
    version: ClassVar[int] = 3

    pairs: int = 16
    days: int = 2
    minutes: float = 70.0
    effect: float = 1.0
    affected_share: float = 1.0
    waveform: bool = True

    def __post_init__(self) -> None:
        faults = [
            f"dataset.{name} is {value}. Give a {'whole ' if whole else ''}number from {low} to {high}."
            for name, (low, high) in _LIMITS.items()
            for value, whole in [(getattr(self, name), name in ("pairs", "days"))]
            if not (isinstance(value, int if whole else int | float) and low <= value <= high)
        ]
        if faults:
            raise InputError(*faults)

    def cohort(self, cache: Path | None = None) -> Cohort:
        """Nothing is written: each day is made when it is measured."""
        rows = self._rows().rename(columns={"path": "id"})
        return make_cohort(rows, name=self.name, positive=self.positive, simulated=True)

    def render(self, folder: Path) -> pd.DataFrame:
        rows = self._rows()
        jobs = list(zip([folder / name for name in rows["path"]], rows.pop("source"), strict=True))
        list(Engine().map(lambda job: job[1].write(job[0]), jobs, label="Writing recordings", threads=True))
        return rows

    def _rows(self) -> pd.DataFrame:
        rows = []
        first = SimulatedDay(self.seed, 0, 0, 0, float(self.minutes), 0.0, 1.0, self.waveform, self.version)
        for pair in range(1, self.pairs + 1):
            rng = np.random.default_rng([self.seed, pair])
            # Who comes first in a pair is drawn, so that ids say nothing about labels.
            patient, ages = rng.integers(2), 20 + rng.gamma(1.0, 6.0) + rng.uniform(-2, 2, 2)
            for member, day in np.ndindex(2, self.days):
                source = replace(first, pair=pair, member=member, day=day)
                if member == patient:
                    source = replace(source, effect=float(self.effect), affected_share=float(self.affected_share))
                subject = f"S{2 * pair - 1 + member:03d}"
                row = {
                    "path": f"{subject}_day{day + 1}.{'wav' if self.waveform else 'parquet'}",
                    "subject": subject,
                    "label": "patient" if member == patient else "control",
                    "pair": f"P{pair:02d}",
                    "session": f"day{day + 1}",
                    "age": round(float(ages[member])),
                    "sex": "f",
                    "source": source,
                }
                line = {"spl_slope": source.spl.slope, "spl_offset_db": source.spl.offset_db}
                rows.append(row | line if self.waveform else row)
        return pd.DataFrame(rows)
