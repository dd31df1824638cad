"""What is predicted. Splitting, fitting, permuting and saving ask the target, and never count classes themselves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vfml.errors import InputError
from vfml.evaluation.calibration import Calibration
from vfml.evaluation.metrics import all_metrics
from vfml.features.base import Examples
from vfml.models.batch import against_rest
from vfml.stats.ranks import best_mcc, macro_auc

LEAST_PER_CLASS = 3
"""Subjects: one to hold out, and two for the inner folds."""


@dataclass(frozen=True)
class Target:
    """Two or more classes. ``y`` holds their numbers, and scores are (..., units, columns).

    Two classes have one column, which is higher for the second. More classes have one each, against the rest.
    """

    classes: tuple[str, ...]

    statistic = staticmethod(macro_auc)
    """What the permutation test compares: ``statistic(scores, y, weights)``, higher for a better model."""
    calibrate = staticmethod(Calibration.fit)
    metrics = staticmethod(all_metrics)

    @classmethod
    def of(cls, examples: Examples) -> "Target":
        """The target of a cohort that has enough subjects to validate on."""
        cohort = examples.cohort
        if not cohort.classes:
            raise InputError(f"The cohort '{cohort.name}' has no labels. Name their column with dataset.label=NAME.")
        subjects = cohort.recordings.groupby("label")["subject"].nunique().reindex(cohort.classes, fill_value=0)
        too_few = [
            f"Class '{label}' of '{cohort.name}' has {count} usable subject(s), and validation needs "
            f"{LEAST_PER_CLASS}. Add subjects, correct the label if it is misspelt, or set one class against the rest "
            "with dataset.positive."
            for label, count in subjects[subjects < LEAST_PER_CLASS].head(10).items()
        ]
        if not too_few:
            return cls(cohort.classes)
        reasons = examples.excluded["reason"].value_counts().head(5)
        excluded = [f"{count} recording(s) of '{cohort.name}' were excluded: {why}." for why, count in reasons.items()]
        if excluded and not subjects.any():
            raise InputError(*excluded)
        raise InputError(*excluded, *too_few)

    @property
    def scored_classes(self) -> tuple[str, ...]:
        """The class that each column of scores stands for."""
        return self.classes[1:] if len(self.classes) == 2 else self.classes

    @property
    def contrast(self) -> str:
        """What the voice is asked to separate, in words."""
        if len(self.classes) == 2:
            return f"'{self.classes[1]}' from '{self.classes[0]}'"
        return f"the {len(self.classes)} classes"

    def encode(self, labels: pd.Series) -> np.ndarray:
        """``y`` for these labels."""
        return pd.Index(self.classes).get_indexer(labels)

    def bins(self, y: np.ndarray) -> np.ndarray:
        """Each unit's bin, numbered from 0. Folds are stratified on the bins, and training sets levelled in them."""
        return y

    def truths(self, y: np.ndarray) -> np.ndarray:
        """(columns, units): what each column of scores is fitted to, 1 for its class and else 0."""
        return np.array(against_rest(y))

    def inner_score(self, metric: str, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What a search maximises, by the name of ``search.metric``."""
        if metric == "auc":
            return self.statistic(scores, y, weights)
        return np.mean([best_mcc(scores[..., k], truth > 0, weights) for k, truth in enumerate(self.truths(y))], axis=0)

    def decide(self, evidence: np.ndarray) -> np.ndarray:
        """The predicted ``y`` from a calibration's evidence (units, columns)."""
        return (evidence[:, 0] > 0).astype(int) if evidence.shape[1] == 1 else evidence.argmax(axis=1)

    def columns(self, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        """``values`` (units, columns) as a table's columns: ``name``, or ``name_CLASS`` for more than two classes."""
        names = [name] if len(self.classes) == 2 else [f"{name}_{label}" for label in self.classes]
        return dict(zip(names, values.T, strict=True))

    def table(self, score: np.ndarray, probability: np.ndarray, predicted: np.ndarray) -> pd.DataFrame:
        """One row per unit. With more than two classes, ``score`` and ``probability`` are the predicted class's."""
        cell = np.arange(len(predicted)), predicted if len(self.classes) > 2 else 0
        main = {"score": score[cell], "probability": probability[cell], "prediction": np.array(self.classes)[predicted]}
        return pd.DataFrame(main | self.columns("score", score) | self.columns("probability", probability))
