"""Transformers that honour sample weights, so that a subject with many rows counts no more than one with few."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from vfml.errors import InputError
from vfml.models.batch import Moments, Scaling, against_rest
from vfml.models.forest import Forest
from vfml.search.space import Space
from vfml.stats.ranks import auc


class Standardizer(TransformerMixin, BaseEstimator):
    """Fills missing values with the mean and, if ``scale``, standardises. A constant column then becomes 0."""

    def __init__(self, scale: bool = True) -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None, sample_weight: np.ndarray | None = None) -> Self:
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        scaling = Moments(np.asarray(X, float)).scaling(weights[None])
        self.mean_, self.scale_ = scaling.mean[0], scaling.scale[0]
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = np.asarray(X, float)
        return (
            Scaling(self.mean_[None], self.scale_[None]).apply(X, 0)
            if self.scale
            else np.where(np.isnan(X), self.mean_, X)
        )

    def get_feature_names_out(self, input_features: Any) -> np.ndarray:
        return np.asarray(input_features, object)


class _Ordering(TransformerMixin, BaseEstimator):
    """Puts the columns in the order of ``order_``, the most useful first. One ranking then serves every ``Keep``."""

    order_: np.ndarray

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(X)[:, self.order_]

    def get_feature_names_out(self, input_features: Any) -> np.ndarray:
        return np.asarray(input_features, object)[self.order_]


class RankTest(_Ordering):
    """Orders columns by the Mann-Whitney statistic: how far their AUC is from 0.5, for the class they part best."""

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        labels = np.unique(y, return_inverse=True)[1]
        distance = [np.abs(auc(np.asarray(X).T, own > 0, weights) - 0.5) for own in against_rest(labels)]
        self.order_ = np.argsort(-np.max(distance, axis=0), kind="stable")
        return self


class ForestElimination(_Ordering):
    """Recursive elimination: a forest ranks the columns, the weakest share ``step`` goes, and so on down to ``least``.

    Halving by default takes about six forests for 6,000 columns, where a fixed step would take dozens.
    """

    def __init__(
        self, least: int = 20, step: float = 0.5, n_estimators: int = 100, random_state: int | None = None
    ) -> None:
        self.least = least
        self.step = step
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        X = np.asarray(X, np.float32)
        order, left = np.arange(X.shape[1]), X.shape[1]
        while True:
            forest = Forest(self.n_estimators, random_state=self.random_state)
            forest.fit(X[:, order[:left]], y, sample_weight=sample_weight)
            order[:left] = order[:left][np.argsort(-forest.feature_importances_, kind="stable")]
            left = min(left - 1, int(left * (1 - self.step)))
            if left <= self.least:
                self.order_ = order
                return self


class Keep(TransformerMixin, BaseEstimator):
    """The first ``k`` columns. Given ``sizes``, the search chooses among them."""

    def __init__(self, k: int = 20, sizes: Sequence[int] = ()) -> None:
        self.k = k
        self.sizes = sizes

    @property
    def search_space(self) -> Space:
        return {"k": list(self.sizes)} if len(self.sizes) > 1 else {}

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(X)[:, : self.k]

    def get_feature_names_out(self, input_features: Any) -> np.ndarray:
        return np.asarray(input_features, object)[: self.k]


def by_rank(k: int | Sequence[int] = 20) -> list[tuple[str, Any]]:
    """Steps that keep the ``k`` features with the strongest rank test. Several ``k`` are tuned."""
    return [("rank", RankTest()), ("keep", _keep(k))]


def by_elimination(k: int | Sequence[int] = 20, step: float = 0.5, n_estimators: int = 100) -> list[tuple[str, Any]]:
    """Steps that keep the ``k`` features which survive recursive elimination with a forest."""
    keep = _keep(k)
    return [("rank", ForestElimination(min(keep.sizes), step, n_estimators)), ("keep", keep)]


def _keep(k: int | Sequence[int]) -> Keep:
    sizes = tuple(k) if isinstance(k, list | tuple) else (k,)
    if not sizes or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise InputError(f"select.k is {k!r}. Give a number of features, or a list such as [10,20].")
    return Keep(sizes[0], sizes)
