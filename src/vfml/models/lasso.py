"""Logistic regression with an L1 penalty."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from vfml.errors import InputError
from vfml.models.batch import Batch, Moments, against_rest, check_training, class_of
from vfml.models.lasso_solver import Problem, solve_path
from vfml.search.space import Space

_TUNING_TOLERANCE = 1e-4
_libraries = cache(ThreadpoolController)


class Lasso(ClassifierMixin, BaseEstimator):
    """Minimises mean log-loss + ``alpha`` x the L1 norm of the weights of standardised features.

    The intercept is free. ``coef_`` is in the input's units. With more than two classes, each is fitted against the
    rest. ``tol`` bounds the violation of the optimality conditions.
    """

    search_space: ClassVar[Space] = {"alpha": {"low": 0.001, "high": 0.2, "log": True, "grid": [0.01, 0.03, 0.09]}}

    def __init__(self, alpha: float = 0.03, tol: float = 1e-6) -> None:
        self.alpha = alpha
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        fits = self.fit_many(X)
        scaling = fits.moments.scaling(weights[None])
        first = np.zeros(1, int)
        batches = [Batch(own, weights[None], weights[None] > 0, first, scaling, first) for own in against_rest(labels)]
        solved = np.vstack([fits.coefficients(batch, {}) for batch in batches])
        self.coef_ = solved[:, 1:] / scaling.scale
        self.intercept_ = solved[:, 0] - self.coef_ @ scaling.mean[0]
        return self

    def fit_many(self, X: np.ndarray) -> "LassoFits":
        return LassoFits(self, X)

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        chance = expit(self.decision_function(X))
        return np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance / chance.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        return class_of(self.decision_function(X), self)


class LassoFits:
    """Any number of LASSO fits on one matrix, which may have missing values."""

    threads = True

    def __init__(self, model: Lasso, X: np.ndarray) -> None:
        self.model = model
        self.moments = moments = Moments(X)
        # Columns of order 1 keep float32 products within range.
        typical = np.abs(moments.centred[:: max(1, len(X) // 256)]).mean(axis=0)
        self.unit = np.where(typical > 0, typical, 1.0)
        self.design = np.empty((len(X), 1 + X.shape[1] + len(moments.gaps)), np.float32)
        self.design[:, 0] = 1.0
        np.multiply(moments.centred, 1 / self.unit, out=self.design[:, 1 : 1 + X.shape[1]], casting="same_kind")
        self.design[:, 1 + X.shape[1] :] = moments.missing

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> np.ndarray:
        problem, path = self._solve(batch, candidates)
        return np.stack([problem.margins(coef) for coef in path])

    def coefficients(self, batch: Batch, candidate: Mapping[str, Any]) -> np.ndarray:
        """(fits, 1 + columns): the intercept, then the weights of the features as standardised in each fit's fold."""
        problem, (coef,) = self._solve(batch, [candidate])
        standardised = coef * problem.scale
        standardised[:, 0] += (coef[:, 1:] * self._means(batch)).sum(axis=1)
        return standardised

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self.design[:, : 1 + len(self.unit)])

    def _means(self, batch: Batch) -> np.ndarray:
        return (batch.scaling.mean[batch.fold] - self.moments.origin) / self.unit

    def _solve(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> tuple[Problem, np.ndarray]:
        alphas = [candidate.get("alpha", self.model.alpha) for candidate in candidates]
        if not all(isinstance(alpha, int | float | np.number) and alpha > 0 for alpha in alphas):
            raise InputError(f"model.alpha is {alphas[0]!r}. Give a number above 0, such as 0.03.")
        scale = np.minimum(batch.scaling.scale[batch.fold] / self.unit, 1e30)
        totals = batch.weights.sum(axis=1, keepdims=True, dtype=float)
        problem = Problem(
            design=self.design,
            y=batch.y.astype(np.float32),
            weights=batch.weights.astype(np.float32, copy=False) * (1 / totals).astype(np.float32),
            gaps=self.moments.gaps + 1,
            fill=self._means(batch).take(self.moments.gaps, axis=1),
            scale=np.hstack([np.ones((len(scale), 1)), scale]),
        )
        if batch.tuning:
            problem = problem.restandardised(self._squares)
        tolerance = max(self.model.tol, _TUNING_TOLERANCE) if batch.tuning else self.model.tol
        path = np.empty((len(alphas), *problem.scale.shape))
        # The solver's products are cache-sized, so the threads that linear algebra may use do better on whole fits.
        blas = _libraries().select(user_api="blas")
        threads = min((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=1):
            for group in np.unique(batch.alike):
                own = np.flatnonzero(batch.alike == group)
                path[:, own] = solve_path(problem.fits(own), alphas, tolerance, threads)
        return problem, path
