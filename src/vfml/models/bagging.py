"""Bagged support vector machines."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from vfml.errors import InputError
from vfml.models.batch import Batch, against_rest, check_training, class_of
from vfml.models.svm import SVM, SVMFits
from vfml.search.space import Space


class BaggedSVM(ClassifierMixin, BaseEstimator):
    """The mean decision value of ``n_estimators`` SVMs, each on a bootstrap sample.

    Samples are drawn within each class. scikit-learn's bagging draws across them, and can lose a small class.
    """

    description: ClassVar[str] = "ensemble of bagged support vector machines"
    search_space: ClassVar[Space] = {"C": SVM.search_space["C"]}

    def __init__(self, C: float = 1.0, n_estimators: int = 15, random_state: int | None = None) -> None:
        self.C = C
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        self.members_ = [
            [SVM(self.C).fit(X[bag > 0], own[bag > 0], bag[bag > 0]) for bag in self.bags(weights, own)]
            for own in against_rest(labels)
        ]
        return self

    def fit_many(self, X: np.ndarray) -> "_BaggedFits | None":
        fits = SVM(self.C).fit_many(X)
        return None if fits is None else _BaggedFits(self, fits)

    def bags(self, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(bags, rows): the weights of bootstrap samples from the rows that have weight."""
        if not (isinstance(self.n_estimators, int) and self.n_estimators > 0):
            raise InputError(f"model.n_estimators is {self.n_estimators!r}. Give a whole number above 0.")
        random, counts = np.random.default_rng(self.random_state), np.zeros((self.n_estimators, len(y)))
        for label in (0, 1):
            rows = np.flatnonzero((weights > 0) & (y == label))
            counts[:, rows] = random.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), self.n_estimators)
        return counts * weights

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scores = np.mean([[member.decision_function(X) for member in bag] for bag in self.members_], axis=1).T
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        return class_of(self.decision_function(X), self)


class _BaggedFits:
    """Every bag is one more weighting of its fold's kernel."""

    threads = True

    def __init__(self, model: BaggedSVM, fits: SVMFits) -> None:
        self.model, self.fits, self.moments, self.folds_at_once = model, fits, fits.moments, min(fits.folds_at_once, 10)

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> np.ndarray:
        if any(candidate.keys() - {"C"} for candidate in candidates):
            raise InputError("search.space can tune only C for bagged_svm.")
        count = self.model.n_estimators
        weights = np.concatenate([self.model.bags(own, batch.y) for own in batch.weights])
        each = {name: np.repeat(getattr(batch, name), count, axis=0) for name in ("tested", "fold", "alike")}
        scores = self.fits.decide(replace(batch, weights=weights, **each), candidates)  # type: ignore[arg-type]
        return scores.reshape(len(candidates), len(batch.weights), count, -1).mean(axis=2)
