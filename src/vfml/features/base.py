"""What a feature set is: settings, and how they turn one recording into rows of numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import pandas as pd

from vfml.datasets.cohort import Cohort, Recording

Rows = Literal["recording", "window", "frame"]


@lru_cache(8)
def column_index(names: tuple[str, ...]) -> pd.Index:
    """Shared between recordings, which also lets pandas stack them without aligning."""
    return pd.Index(names)


@dataclass(frozen=True, eq=False)
class Measured:
    """What one recording gave."""

    values: pd.DataFrame
    """Floats, one row per recording, window or frame. A measure that could not be taken is NaN."""
    facts: Mapping[str, float] = field(default_factory=dict)
    """What needs no voice, for the confounder baseline: ``sample_rate_hz``, ``duration_s``, ``level_dbfs``,
    ``clipped_percent``, ``image_width_px``, ``image_height_px``."""
    fingerprint: str | None = None
    """Equal for equal decoded signals. The file's bytes are compared in any case."""
    notes: tuple[str, ...] = ()
    """Why measures are missing, and quality warnings. The report counts equal notes, so leave numbers and names out."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Anything else that JSON can hold, for the feature set's own use. It never reaches a model."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A feature matrix whose rows know their recording, and through it their subject."""

    features: pd.DataFrame
    """Indexed by recording id, which repeats when a recording has many rows."""
    cohort: Cohort
    """The recordings that have rows."""
    facts: pd.DataFrame = field(default_factory=pd.DataFrame)
    """``Measured.facts`` by recording id."""
    excluded: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["subject", "label", "reason"]))
    """The other recordings, by id."""
    extractor: "Extractor | None" = None
    """As settled for this cohort; ``None`` for a table of ready features."""
    measured: Mapping[str, Measured] = field(default_factory=dict)
    fingerprints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By recording id: a key for its bytes, then one for its signal if the feature set gives one."""
    cache: Path | None = None
    """Where the measures are kept, for a study that measures the same cohort in a second way."""

    @property
    def rows(self) -> Rows:
        return "recording" if self.extractor is None else self.extractor.rows


@dataclass(frozen=True, kw_only=True)
class Extractor(ABC):
    """Subclasses are frozen dataclasses of plain values: they key the cache, and a run stores them for prediction."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same input and settings give other values."""
    rows: ClassVar[Rows] = "recording"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The files to take from a folder, in lower case with the dot."""
    uses: ClassVar[tuple[str, ...]] = ("channel",)
    """The fields of ``Recording``, or keys of its ``extra``, that ``measure`` reads. They key the cache."""
    threads: ClassVar[bool] = False
    """Whether ``measure`` mostly runs without the GIL, so that threads serve better than processes."""

    def inspect(self, recording: Recording) -> None:  # noqa: B027
        """Raise ``InputError`` if a quick look shows a fault. All recordings are inspected before any is measured."""

    def settle(self, cohort: Cohort) -> Self:
        """A copy with the settings fixed that depend on the cohort, such as one sample rate. It must ignore labels.

        Prediction reuses the settled copy, and does not settle again.
        """
        return self

    def sources(self, recording: Recording) -> list[Path]:
        """The files and folders whose content keys the cache."""
        return [] if recording.path is None else [recording.path]

    @abstractmethod
    def measure(self, recording: Recording) -> Measured:
        """Raise ``InputError`` for a faulty file, and ``Unusable`` for a sound one with nothing to measure."""

    def confirms_copy(self, first: Recording, second: Recording) -> bool:
        """Whether two recordings with equal fingerprints hold one signal, where a fingerprint is only a sketch."""
        return True

    def assemble(self, measured: Mapping[str, Measured], cohort: Cohort) -> Mapping[str, pd.DataFrame]:
        """The rows that models see, by recording id. It may combine one subject's recordings, never two subjects'."""
        return {id_: item.values for id_, item in measured.items()}

    def learned_steps(self) -> list[Any]:
        """Unfitted scikit-learn transformers that use no labels. Each training fold fits them, before imputation."""
        return []

    def describe(self) -> str:
        """A sentence or two for a paper's methods section."""
        return f"Features came from vfml's '{self.name}' set."
