"""The optional way for an estimator to fit many folds at once.

An estimator that has the method ``fit_many(X) -> ManyFits`` is not cloned and refitted fold by fold. It is handed the
whole matrix once, and then batches of fits that differ only in their row weights. Each fit must give what a plain
``fit`` would give on that fit's rows, after imputing and standardising with its outer fold's ``Scaling``.
Labels are always binary: with more classes, evaluation asks for each against the rest.

Other optional class attributes of an estimator:

- ``search_space``: see ``vfml.search.space``.
- ``standardize = False``: its input is imputed but not scaled.
- ``needs_features``: the only feature sets that it can use, such as ``("kymogram",)``.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, validate_data


@dataclass(frozen=True, eq=False)
class Scaling:
    """Weighted column means and SDs of each outer training set, both (folds, columns).

    A missing value stands for the mean. A column that is constant in a training set has an infinite SD there.
    """

    mean: np.ndarray
    scale: np.ndarray

    def apply(self, X: np.ndarray, fold: int) -> np.ndarray:
        """Imputed and standardised rows, as one fold's models see them."""
        return np.nan_to_num((X - self.mean[fold]) / self.scale[fold], copy=False)


@dataclass(frozen=True, eq=False)
class Batch:
    """Fits on one matrix and one labelling."""

    y: np.ndarray
    """(rows,) of 0 and 1."""
    weights: np.ndarray
    """(fits, rows) float32 sample weights, 0 for a row outside that fit's training set."""
    tested: np.ndarray
    """(fits, rows) bool: where decision values are wanted."""
    fold: np.ndarray
    """(fits,) which of the outer folds in ``scaling`` each fit belongs to."""
    scaling: Scaling
    """The same object for the inner and outer batches of the same folds, so work may be cached on it."""
    alike: np.ndarray
    """(fits,) equal for fits that share most of their training rows."""
    tuning: bool = False
    """These are inner folds, which rank candidates and calibrate, so that a solver may stop a little sooner."""


class ManyFits(Protocol):
    """It may also have ``folds_at_once``, the most outer folds to put in one batch."""

    threads: bool
    """Whether ``decide`` mostly runs without the GIL. It must then be safe to call from several threads."""

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> np.ndarray:
        """Decision values (candidates, fits, rows), positive for class 1; only ``tested`` entries are read.

        Each candidate overrides some of the estimator's parameters.
        """
        ...


class Moments:
    """Weighted column statistics of one matrix under many weightings, as matrix products."""

    def __init__(self, X: np.ndarray) -> None:
        missing = np.isnan(X)
        self.gaps = np.flatnonzero(missing.any(axis=0))
        """The columns with missing values."""
        self.missing = missing[:, self.gaps]
        # A middle value as the origin keeps the squares accurate, whatever offsets and outliers a column has.
        sample = np.sort(X[:: max(1, len(X) // 256)], axis=0)
        middle = (~np.isnan(sample)).sum(axis=0) // 2
        self.origin = np.nan_to_num(sample[np.minimum(middle, len(sample) - 1), np.arange(X.shape[1])]).astype(float)
        self.centred = X - self.origin
        """Missing values are 0 here."""
        if self.gaps.size:
            self.centred[missing] = 0.0

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self.centred)

    def scaling(self, weights: np.ndarray) -> Scaling:
        """The scaling of each row of ``weights`` (folds, rows)."""
        # A subject's rows lie together and weigh the same, so each such run is summed once for all folds.
        starts = np.flatnonzero(np.append(True, (weights[:, 1:] != weights[:, :-1]).any(axis=0)))
        totals = weights.sum(axis=1, keepdims=True, dtype=float)
        if len(starts) > len(self.centred) // 8:
            shares, sums = weights / totals, (self.centred, self._squares, ~self.missing)
        else:
            shares, runs = weights[:, starts] / totals, np.split(self.centred, starts[1:])
            sums = (
                np.array([run.sum(axis=0) for run in runs]),
                np.array([np.einsum("ij,ij->j", run, run) for run in runs]),
                np.add.reduceat(~self.missing, starts, dtype=float),
            )
        first, second = shares @ sums[0], shares @ sums[1]
        present = np.ones_like(first)
        present[:, self.gaps] = shares @ sums[2]
        mean = first / np.maximum(present, 1e-300)
        variance = second - first * mean
        scale = np.where(variance > 1e-13 * second, np.sqrt(np.abs(variance)), np.inf)
        return Scaling(mean + self.origin, scale)


def check_training(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Validate the arguments of ``fit`` and set ``classes_``. Returns the matrix, class numbers and weights."""
    X, y = validate_data(estimator, X, y, dtype=[np.float64, np.float32])
    check_classification_targets(y)
    weights = np.ones(len(X)) if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
    if weights.shape != (len(X),) or not weights.any():
        raise ValueError(f"sample_weight needs one weight for each of the {len(X)} rows, and not all zero.")
    estimator.classes_, labels = np.unique(y, return_inverse=True)
    if len(np.unique(labels[weights > 0])) < max(2, len(estimator.classes_)):
        raise ValueError("Fitting needs weight in every class, and more than one class.")
    return X, labels, weights


def against_rest(labels: np.ndarray) -> list[np.ndarray]:
    """The binary labellings that make up a problem: one for two classes, else one for each."""
    count = int(labels.max()) + 1
    return [(labels == label).astype(np.int8) for label in (range(count) if count > 2 else [1])]


def class_of(scores: np.ndarray, estimator: Any) -> np.ndarray:
    """The classes that an estimator's decision values point to."""
    return estimator.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
