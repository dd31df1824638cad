"""The matched AUC: only comparisons between subjects of one sex and a like age count."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from vfml.evaluation.covariates import Covariates

AGE_WINDOW_YEARS = 5
# With fewer, a handful of subjects would decide the figure.
LEAST_COMPARISONS, LEAST_MATCHED_SUBJECTS = 10, 5


class _Comparisons(NamedTuple):
    cases: np.ndarray
    controls: np.ndarray
    alike: np.ndarray
    """(cases, controls)"""


class Matching:
    """The comparisons between classes that are matched on sex and age, as far as those are known."""

    def __init__(self, covariates: Covariates) -> None:
        given, units = covariates.given, covariates.units
        self.on = [name for name in ("sex", "age") if name in given]
        sex = pd.factorize(given["sex"])[0] if "sex" in given else np.zeros(len(units), int)  # -1 if unknown
        age = given["age"].to_numpy(float) if "age" in given else np.zeros(len(units))
        self.by_column = [_comparisons(truth > 0, sex, age) for truth in units.target.truths(units.y) if self.on]
        self.count = sum(int(column.alike.sum()) for column in self.by_column)
        if len(self.by_column) > 1:  # each was met from both of its classes
            self.count //= 2
        sides = [side for column in self.by_column for side in (column.cases, column.controls)]
        self.subjects = min((len(np.unique(units.subject[side])) for side in sides), default=0)
        self.enough = self.count >= LEAST_COMPARISONS and self.subjects >= LEAST_MATCHED_SUBJECTS

    def auc(self, score: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The matched AUC of ``score`` (units, columns) under each weighting in ``draws`` (draws, units)."""
        aucs = []
        for column, (cases, controls, alike) in enumerate(self.by_column):
            case_wins = np.sign(score[cases, column, None] - score[controls, column])  # 1, 0 or -1
            case_weights, control_weights = draws[:, cases].astype(np.float32), draws[:, controls]
            lead = (case_weights @ (alike * case_wins).astype(np.float32) * control_weights).sum(axis=1)
            made = (case_weights @ alike.astype(np.float32) * control_weights).sum(axis=1)
            aucs.append(0.5 + lead / np.where(made > 0, 2 * made, np.nan))
        return np.mean(aucs, axis=0)


def _comparisons(positive: np.ndarray, sex: np.ndarray, age: np.ndarray) -> _Comparisons:
    """Of the cases and controls that have a match at all."""
    cases, controls = np.flatnonzero(positive & (sex >= 0)), np.flatnonzero(~positive)
    alike = (sex[cases, None] == sex[controls]) & (np.abs(age[cases, None] - age[controls]) <= AGE_WINDOW_YEARS)
    matched_cases, matched_controls = alike.any(axis=1), alike.any(axis=0)
    return _Comparisons(
        cases[matched_cases], controls[matched_controls], alike[np.ix_(matched_cases, matched_controls)]
    )


def matched_in_words(on: list[str]) -> str:
    """What ``Matching.on`` means, to follow the word "comparisons"."""
    words = {"sex": "of the same sex", "age": f"within {AGE_WINDOW_YEARS} years of age"}
    return "between subjects " + " and ".join(words[name] for name in on)
