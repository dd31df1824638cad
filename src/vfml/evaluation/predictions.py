"""Out-of-fold predictions: the table from which every statistic, figure and leaderboard row follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vfml.evaluation.units import Units
from vfml.stats.intervals import subject_draws


def score_columns(name: str, classes: Sequence[str]) -> list[str]:
    return [name] if len(classes) == 2 else [f"{name}_{label}" for label in classes]


def prediction_table(
    classes: Sequence[str], score: np.ndarray, probability: np.ndarray, predicted: np.ndarray
) -> pd.DataFrame:
    """With more than two classes, ``score`` and ``probability`` are those of the predicted class."""
    column = predicted[:, None] if len(classes) > 2 else np.zeros((len(predicted), 1), int)
    table = {
        "score": np.take_along_axis(score, column, 1)[:, 0],
        "probability": np.take_along_axis(probability, column, 1)[:, 0],
        "prediction": np.array(classes, object)[predicted],
    }
    for name, values in (("score", score), ("probability", probability)):
        table |= dict(zip(score_columns(name, classes), values.T, strict=True))
    return pd.DataFrame(table)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays are (units, columns), with one column for two classes and else one for each."""

    units: Units
    fold: np.ndarray
    score: np.ndarray
    probability: np.ndarray
    predicted: np.ndarray

    @cached_property
    def draws(self) -> np.ndarray:
        return subject_draws(self.units.group, self.units.subject, self.units.y)

    @cached_property
    def table(self) -> pd.DataFrame:
        """What ``predictions.csv`` holds."""
        known = self.units.table
        scored = prediction_table(self.units.classes, self.score, self.probability, self.predicted)
        table = pd.concat([known[["subject", "label"]].assign(fold=self.fold), scored], axis=1)
        table = table.join(known[known.columns.difference(table.columns, sort=False)])
        return table.assign(weight=self.units.weights) if len(self.units) > self.units.n_subjects else table
