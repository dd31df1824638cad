"""A support vector machine whose folds and candidates share their kernels."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted, validate_data

from vfml.errors import InputError
from vfml.models.batch import Batch, Moments, Scaling, against_rest, check_training, class_of
from vfml.models.resampling import balance_classes
from vfml.search.space import Space

_MAX_KERNEL_ROWS = 8_000


class SVM(ClassifierMixin, BaseEstimator):
    """scikit-learn's ``SVC``, with each class against the rest.

    ``kernel`` is ``rbf`` or ``linear``. Unless ``gamma`` is given it is ``gamma_scale`` / features, which suits
    standardised features whatever their number. ``balanced`` gives both classes the same total weight: otherwise a
    weak signal collapses onto the larger class, and what is left of the scores is noise.
    """

    search_space: ClassVar[Space] = {
        "C": {"low": 0.03, "high": 100.0, "log": True, "grid": [0.5, 1.0, 2.0]},
        "gamma_scale": {"low": 0.05, "high": 5.0, "log": True},
    }

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma_scale: float = 0.5,
        gamma: float | None = None,
        balanced: bool = True,
        tol: float = 1e-3,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma_scale = gamma_scale
        self.gamma = gamma
        self.balanced = balanced
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        C, kernel, gamma = _settings(self.get_params(), X.shape[1])
        self.machines_ = [
            SVC(C=C, kernel=kernel, gamma=gamma, tol=self.tol).fit(
                X, own, sample_weight=_balance(weights, own, self.balanced)
            )
            for own in against_rest(labels)
        ]
        return self

    def fit_many(self, X: np.ndarray) -> "SVMFits | None":
        """``None`` if the kernel would not fit in memory."""
        return SVMFits(self, X) if len(X) <= _MAX_KERNEL_ROWS else None

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        scores = np.column_stack([machine.decision_function(X) for machine in self.machines_])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        return class_of(self.decision_function(X), self)


def _settings(params: Mapping[str, Any], n_features: int) -> tuple[float, str, float]:
    if params["kernel"] not in ("rbf", "linear"):
        raise InputError(f"model.kernel is {params['kernel']!r}. Choose rbf or linear.")
    width = "gamma_scale" if params["gamma"] in (None, "auto", "scale") else "gamma"
    for name in ("C", width):
        if not (isinstance(params[name], int | float | np.number) and params[name] > 0):
            raise InputError(f"model.{name} is {params[name]!r}. Give a number above 0.")
    return float(params["C"]), params["kernel"], params[width] / (n_features if width == "gamma_scale" else 1)


def _balance(weights: np.ndarray, y: np.ndarray, balanced: bool) -> np.ndarray:
    return np.ascontiguousarray(balance_classes(weights, y) if balanced else weights, float)


class SVMFits:
    """One Gram matrix per outer fold serves all its inner folds, candidates and classes."""

    threads = True

    def __init__(self, model: SVM, X: np.ndarray) -> None:
        self.params = model.get_params()
        self.moments = Moments(X)
        self.centred = self.moments.centred.astype(np.float32)
        self.folds_at_once = max(1, 4_000_000 // len(X) ** 2)
        self._grams: WeakKeyDictionary[Scaling, dict[int, np.ndarray]] = WeakKeyDictionary()

    def decide(self, batch: Batch, candidates: list[Mapping[str, Any]]) -> np.ndarray:
        by_kernel = defaultdict(list)
        for index, candidate in enumerate(candidates):
            params = {**self.params, **candidate}
            C, kernel, gamma = _settings(params, self.centred.shape[1])
            by_kernel[kernel, gamma, params["balanced"]].append((C, index))
        weights = {balanced: _balance(batch.weights, batch.y, balanced) for *_, balanced in by_kernel}
        scores = np.zeros((len(candidates), *batch.weights.shape))
        for fold in np.unique(batch.fold):
            gram, fits = self._gram(batch.scaling, fold), np.flatnonzero(batch.fold == fold)
            for (kernel, gamma, balanced), costs in by_kernel.items():
                values = gram if kernel == "linear" else _rbf(gram, gamma)
                Cs, indices = map(np.array, zip(*sorted(costs), strict=True))
                _decide(values, batch.y, weights[balanced], batch.tested, fits, Cs, indices, self.params["tol"], scores)
        return scores

    def _gram(self, scaling: Scaling, fold: int) -> np.ndarray:
        """In float32, the precision at which libsvm keeps its kernels."""
        known = self._grams.setdefault(scaling, {})
        if fold not in known:
            rows = self.centred - (scaling.mean[fold] - self.moments.origin).astype(np.float32)
            rows *= (1 / scaling.scale[fold]).astype(np.float32)
            rows[:, self.moments.gaps] *= ~self.moments.missing
            known[fold] = rows @ rows.T
        return known[fold]


def _rbf(gram: np.ndarray, gamma: float) -> np.ndarray:
    values = gram * np.float32(2 * gamma)
    halves = values.diagonal() / 2
    values -= halves
    values -= halves[:, None]
    return np.exp(np.clip(values, -60, 0, out=values), out=values)


@njit(cache=True, nogil=True, error_model="numpy")
def _decide(
    kernel: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    tested: np.ndarray,
    fits: np.ndarray,
    Cs: np.ndarray,
    indices: np.ndarray,
    tol: float,
    scores: np.ndarray,
) -> None:
    """Fill ``scores[indices, fits]``. ``Cs`` rises, so each solution is a feasible start for the next."""
    rows = np.empty(len(y), np.int64)
    for fit in fits:
        n = 0
        for i in range(len(y)):
            if weights[fit, i] > 0:
                rows[n] = i
                n += 1
        own = np.empty((n, n), np.float32)
        dual, pull, low, high = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
        for a in range(n):
            source = kernel[rows[a]]
            for b in range(n):
                own[a, b] = source[rows[b]]
            dual[a], pull[a] = 0.0, 1.0 if y[rows[a]] else -1.0
        for k in range(len(Cs)):
            for a in range(n):
                bound = Cs[k] * weights[fit, rows[a]]
                low[a], high[a] = (0.0, bound) if y[rows[a]] else (-bound, 0.0)
            intercept = _smo(own, low, high, tol, dual, pull)
            for i in range(len(y)):
                if tested[fit, i]:
                    total = intercept
                    for a in range(n):
                        total += dual[a] * kernel[i, rows[a]]
                    scores[indices[k], fit, i] = total


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _smo(
    kernel: np.ndarray, low: np.ndarray, high: np.ndarray, tol: float, dual: np.ndarray, pull: np.ndarray
) -> float:
    """Sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin 2005).

    ``dual`` holds the signed multipliers and ``pull`` the labels less the decision values without the intercept.
    Both are updated in place. Returns the intercept.
    """
    n = len(dual)
    diagonal, merit = np.empty(n), np.empty(n)
    for a in range(n):
        diagonal[a] = kernel[a, a]
    top = bottom = 0.0
    for _ in range(10_000_000):
        # Each search first fills ``merit`` in a loop without branches, which the compiler can vectorise.
        for a in range(n):
            merit[a] = pull[a] if dual[a] < high[a] else -1e30
        i, top = 0, -1e30
        for a in range(n):
            if merit[a] > top:
                i, top = a, merit[a]
        first, breaches = kernel[i], 0
        for a in range(n):
            gap = max(top - pull[a], 0.0) if dual[a] > low[a] else 0.0
            breaches += gap >= tol
            merit[a] = gap * gap / max(diagonal[i] + diagonal[a] - 2 * first[a], 1e-12)
        if breaches == 0:
            break
        j, best = 0, 0.0
        for a in range(n):
            if merit[a] > best:
                j, best = a, merit[a]
        room_i, room_j = high[i] - dual[i], dual[j] - low[j]
        step = min((top - pull[j]) / max(diagonal[i] + diagonal[j] - 2 * first[j], 1e-12), room_i, room_j)
        dual[i] = high[i] if step == room_i else dual[i] + step
        dual[j] = low[j] if step == room_j else dual[j] - step
        second = kernel[j]
        for a in range(n):
            pull[a] -= step * (np.float64(first[a]) - np.float64(second[a]))
    total, free, bottom = 0.0, 0, 1e30
    for a in range(n):
        if dual[a] > low[a]:
            bottom = min(bottom, pull[a])
            if dual[a] < high[a]:
                total += pull[a]
                free += 1
    return total / free if free else (top + bottom) / 2
