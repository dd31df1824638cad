"""What is scored: subjects, or their sessions where labels change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vfml.errors import InputError
from vfml.features.base import Examples
from vfml.stats.intervals import groups_of

LEAST_PER_CLASS = 3
"""Subjects: one to hold out, and two for the inner folds."""


@dataclass(frozen=True, eq=False)
class Units:
    """Arrays have one entry per unit, and number things from 0."""

    table: pd.DataFrame
    """``subject``, ``label``, and what the cohort has of ``session``, ``pair``, ``age``, ``sex`` and ``device``."""
    classes: tuple[str, ...]
    y: np.ndarray
    subject: np.ndarray
    group: np.ndarray
    """What is split and resampled as a whole: the pair, or else the subject."""
    stratum: np.ndarray
    """Which of the separate models the unit belongs to."""
    strata: tuple[str, ...]
    of_recording: pd.Series
    """Each recording's unit, by id."""
    order: np.ndarray
    """Sorts the examples' rows by unit."""
    sizes: np.ndarray
    """Rows in each unit."""
    by: str | None = None

    @classmethod
    def of(cls, examples: Examples, by: str | None = None) -> "Units":
        recordings, classes = examples.cohort.recordings, examples.cohort.classes
        _require_subjects(examples)
        changing = recordings.groupby("subject")["label"].nunique().gt(1).any()
        keys = ["subject", *(["session", "label"] if changing else []), *([by] if by else [])]
        grouped = recordings.groupby(
            [key for key in dict.fromkeys(keys) if key in recordings], sort=False, dropna=False
        )
        of_recording = grouped.ngroup()
        shown = [*keys, "label", "pair", "age", "sex", "device"]
        table = (
            recordings[[name for name in dict.fromkeys(shown) if examples.cohort.has(name)]]
            .groupby(of_recording)
            .first()
        )
        subject = pd.factorize(table["subject"])[0]
        stratum, strata = pd.factorize(table[by].astype(str), sort=True) if by else (np.zeros_like(subject), [""])
        of_row = of_recording.reindex(examples.features.index).to_numpy()
        return cls(
            table=table.reset_index(drop=True),
            classes=classes,
            y=pd.Index(classes).get_indexer(table["label"]),
            subject=subject,
            group=groups_of(subject, table.get("pair")),
            stratum=stratum,
            strata=tuple(strata),
            of_recording=of_recording,
            order=np.argsort(of_row, kind="stable"),
            sizes=np.bincount(of_row, minlength=len(table)),
            by=by,
        )

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def n_subjects(self) -> int:
        return int(self.subject.max()) + 1

    @cached_property
    def paired(self) -> bool:
        return int(self.group.max()) + 1 < self.n_subjects

    @cached_property
    def changing(self) -> bool:
        """Whether any subject has more than one label."""
        return len(np.unique(self.subject * len(self.classes) + self.y)) > self.n_subjects

    @cached_property
    def weights(self) -> np.ndarray:
        """Each subject's units share a weight of 1."""
        return 1 / np.bincount(self.subject)[self.subject]

    @cached_property
    def first_units(self) -> np.ndarray:
        """Where each subject's units begin."""
        return np.flatnonzero(np.diff(self.subject, prepend=-1))

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each unit begins among the sorted rows."""
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def smallest_class(self) -> int:
        """Subjects in the rarest class of any of the separate models."""
        cells = (
            np.unique((self.stratum * len(self.classes) + self.y) * self.n_subjects + self.subject) // self.n_subjects
        )
        return int(np.bincount(cells, minlength=len(self.strata) * len(self.classes)).min())

    @property
    def noun(self) -> str:
        return "session" if self.changing else "subject"

    def mean(self, rows: np.ndarray, axis: int = 0) -> np.ndarray:
        """The mean over each unit's rows, which lie in sorted order along ``axis``."""
        if len(self.order) == len(self):
            return rows
        return np.add.reduceat(rows, self.starts, axis) / self.sizes.reshape(
            -1, *[1] * (rows.ndim - 1 - axis % rows.ndim)
        )

    def training_weights(self, train: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Row weights (sets, rows) for training sets (sets, units). Subjects weigh the same; a typical row, 1."""
        weights = train.astype(float)
        if len(self) > self.n_subjects:
            weights /= np.maximum(np.add.reduceat(weights, self.first_units, axis=1), 1)[:, self.subject]
        if len(self) > self.n_subjects or self.by:
            # Equal counts of sessions can still differ in weight, which would tilt a fold as unequal counts do. And
            # separate models all get the cohort's class mix, or their pooled scores would tell the classes by stratum.
            mix = np.bincount(y, self.weights) / self.weights.sum()
            for stratum in range(len(self.strata)):
                inside = self.stratum == stratum
                total = train[:, inside].sum(axis=1, keepdims=True) * self.weights[inside].mean()
                for label, share in enumerate(mix):
                    own = inside & (y == label)
                    weights[:, own] *= share * total / np.maximum(weights[:, own].sum(axis=1, keepdims=True), 1e-12)
        return np.repeat((weights * (self._typical_rows / self.sizes)).astype(np.float32), self.sizes, axis=1)

    @cached_property
    def _typical_rows(self) -> float:
        return float(np.median(np.bincount(self.subject, self.sizes)))


def _require_subjects(examples: Examples) -> None:
    cohort = examples.cohort
    if not cohort.classes:
        raise InputError(f"The cohort '{cohort.name}' has no labels. Name their column with dataset.label=NAME.")
    counts = cohort.recordings.groupby("label")["subject"].nunique().reindex(cohort.classes, fill_value=0)
    faults = [
        f"Class '{label}' of '{cohort.name}' has {count} usable subject(s), and validation needs {LEAST_PER_CLASS}. "
        "Add subjects, correct the label if it is misspelt, or set one class against the rest with dataset.positive."
        for label, count in counts[counts < LEAST_PER_CLASS].head(10).items()
    ]
    if faults:
        reasons = examples.excluded["reason"].value_counts().head(5)
        excluded = [f"{count} recording(s) of '{cohort.name}' were excluded: {why}." for why, count in reasons.items()]
        raise InputError(*excluded, *(faults if counts.any() or not excluded else []))
