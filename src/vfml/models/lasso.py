"""Logistic regression with an L1 penalty."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from vfml.errors import require_number
from vfml.models.base import Classifier, check_training
from vfml.models.batch import TYPICAL_ROWS, Batch, Moments, against_rest
from vfml.models.lasso_problem import LEFT_OUT, Problem
from vfml.models.lasso_solver import solve_path
from vfml.search.space import Space
from vfml.signals.arrays import Float32s, Float64s, Floats

_TUNING_TOLERANCE = 1e-4  # inner folds only rank candidates and calibrate
_libraries = cache(ThreadpoolController)


class Lasso(Classifier):
    """Logistic regression with an L1 penalty on the weights of standardised features.

    It minimises the mean log-loss + ``alpha`` x the L1 norm. The intercept is free. With more than two classes, each is
    fitted against the rest.

    Parameters
    ----------
    alpha
        The weight of the penalty, above 0. The larger it is, the fewer features are kept.
    tol
        The largest violation of the optimality conditions that is accepted.

    Attributes
    ----------
    coef_ : numpy.ndarray
        (1 or classes, columns), in the input's units.
    intercept_ : numpy.ndarray
        (1 or classes,).

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = Lasso(alpha=0.1).fit(X, X[:, 2] > 0)
    >>> np.flatnonzero(model.coef_).tolist()
    [2]
    """

    description: ClassVar[str] = "L1-penalised logistic regression (LASSO)"
    search_space: ClassVar[Space] = {"alpha": {"low": 0.001, "high": 0.2, "log": True, "grid": [0.01, 0.03, 0.09]}}

    def __init__(self, alpha: float = 0.03, tol: float = 1e-6) -> None:
        self.alpha = alpha
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` (rows, columns) of the classes ``y``."""
        X, labels, weights = check_training(self, X, y, sample_weight)
        # Each labelling is a batch of one fit, in fold 0.
        fits, weights, fold = self.fit_many(X), weights[None], np.zeros(1, int)
        scaling = fits.moments.scaling(weights)
        batches = [Batch(binary, weights, weights > 0, fold, scaling, alike=fold) for binary in against_rest(labels)]
        solved = np.vstack([fits.coefficients(batch, {}) for batch in batches])  # (labellings, 1 + columns)
        self.coef_ = solved[:, 1:] / scaling.scale
        self.intercept_ = solved[:, 0] - self.coef_ @ scaling.mean[0]
        return self

    def fit_many(self, X: Floats) -> "LassoFits":
        """See ``vfml.models.batch``."""
        return LassoFits(self, X)

    def _scores(self, X: Floats) -> Floats:
        return X @ self.coef_.T + self.intercept_

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes) probabilities. With more than two classes, those against the rest are scaled to sum to 1."""
        chance = expit(self.decision_function(X))
        return np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance / chance.sum(axis=1, keepdims=True)


class LassoFits:
    """Any number of LASSO fits on one matrix, which may have missing values."""

    threads = True

    def __init__(self, model: Lasso, X: Floats) -> None:
        self.model = model
        self.moments = moments = Moments(X)
        typical = np.abs(moments.centred[:: max(1, len(X) // TYPICAL_ROWS)]).mean(axis=0)
        self.unit = np.where(typical > 0, typical, 1.0)
        """(columns,) divisors that bring each column to order 1, which keeps float32 products within range."""
        self.design = np.empty((len(X), 1 + X.shape[1] + len(moments.gaps)), np.float32)
        ones, columns, flags = np.hsplit(self.design, [1, 1 + X.shape[1]])
        ones[:], flags[:] = 1.0, moments.missing
        np.multiply(moments.centred, 1 / self.unit, out=columns, casting="same_kind")

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> Float64s:
        """Log-odds (candidates, fits, rows)."""
        problem, path = self._solve(batch, candidates)
        return np.stack([problem.margins(coef) for coef in path])

    def coefficients(self, batch: Batch, candidate: Mapping[str, Any]) -> Float64s:
        """(fits, 1 + columns): the intercept, then the weights of the features as standardised in each fit's fold."""
        problem, (coef,) = self._solve(batch, [candidate])
        standardised = coef * problem.scale
        standardised[:, 0] += (coef[:, 1:] * self._means(batch)).sum(axis=1)
        return standardised

    @cached_property
    def _squares(self) -> Float32s:
        return np.square(self.design[:, : 1 + len(self.unit)])

    def _means(self, batch: Batch) -> Float64s:
        """(fits, columns): the means of each fit's outer fold, in the design's units."""
        return (batch.scaling.mean[batch.fold] - self.moments.origin) / self.unit

    def _solve(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> tuple[Problem, Float64s]:
        """The batch as a problem, and its coefficients (candidates, fits, 1 + columns) in the design's units."""
        alphas = [candidate.get("alpha", self.model.alpha) for candidate in candidates]
        for alpha in alphas:
            require_number("model.alpha", alpha, above=0)
        scale = np.minimum(batch.scaling.scale[batch.fold] / self.unit, LEFT_OUT)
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
                fits = np.flatnonzero(batch.alike == group)
                path[:, fits] = solve_path(problem.fits(fits), alphas, tolerance, threads)
        return problem, path
