"""A random forest (Breiman 2001) for the thousands of small fits that nested validation and permutations need.

It grows the trees that scikit-learn would: bootstrap samples, Gini splits, thresholds midway between neighbours. On a
few dozen subjects scikit-learn spends its time outside the trees, about 1 ms on each. Here columns are ranked once, so
no node sorts anything. With more than 256 rows a split can only fall between 256 quantiles of its column.
"""

from typing import Any, ClassVar, Self

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from vfml.errors import InputError
from vfml.models.batch import check_training
from vfml.search.space import Space

MAX_TREES = 100_000
_BINS = 256


class Forest(ClassifierMixin, BaseEstimator):
    """``max_features`` is ``"sqrt"`` or the share of columns tried at each split; at 1.0 this is bagged trees.

    Bootstrap samples are drawn in proportion to the sample weights.

    >>> Forest().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"]).predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    search_space: ClassVar[Space] = {"min_samples_leaf": {"low": 1, "high": 10, "log": True, "grid": [1, 5]}}

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: float | str = "sqrt",
        min_samples_leaf: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    @property
    def description(self) -> str:
        return "ensemble of bagged decision trees" if self.max_features == 1.0 else "random forest"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, labels, weights = check_training(self, X, y, sample_weight)
        tries = self._checked_tries(X.shape[1])
        columns = np.ascontiguousarray(X.T, np.float32)
        bins = _bin(columns, np.argsort(columns, axis=1))
        total = np.cumsum(weights, dtype=float)
        rng = np.random.default_rng(self.random_state)
        pool, self.feature_importances_, trees = np.arange(X.shape[1]), np.zeros(X.shape[1]), []
        for seed in rng.integers(2**31, size=self.n_estimators).tolist():
            drawn = np.searchsorted(total, rng.random(len(X)) * total[-1], side="right")
            trees.append(
                _grow(
                    columns,
                    bins,
                    labels.astype(np.int64, copy=False),
                    len(self.classes_),
                    np.bincount(drawn, minlength=len(X)),
                    tries,
                    int(self.min_samples_leaf),
                    seed,
                    pool,
                    self.feature_importances_,
                )
            )
        self.feature_importances_ /= self.feature_importances_.sum() or 1
        self.roots_ = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])])
        self.features_, self.thresholds_, self.children_, self.shares_ = map(np.concatenate, zip(*trees, strict=True))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float32, order="C", force_writeable=True)
        return _vote(X, self.roots_, self.features_, self.thresholds_, self.children_, self.shares_) / len(self.roots_)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _checked_tries(self, columns: int) -> int:
        for name in ("n_estimators", "min_samples_leaf"):
            if not (isinstance(value := getattr(self, name), int | np.integer) and 1 <= value <= MAX_TREES):
                raise InputError(f"model.{name} is {value!r}. Give a whole number from 1 to {MAX_TREES:,}.")
        if self.max_features == "sqrt":
            return int(columns**0.5)
        if not (isinstance(self.max_features, float) and 0 < self.max_features <= 1):
            raise InputError(f"model.max_features is {self.max_features!r}. Give sqrt, or a share such as 0.3 or 1.0.")
        return max(1, int(self.max_features * columns))


@njit(cache=True, nogil=True)
def _bin(columns: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, scaled down to a byte. Equal values share a bin."""
    count = columns.shape[1]
    bins = np.empty(columns.shape, np.uint8)
    for column in range(len(columns)):
        current = 0
        for rank in range(count):
            row = order[column, rank]
            if rank and columns[column, row] > columns[column, order[column, rank - 1]]:
                current = rank if count <= _BINS else rank * (_BINS - 1) // count + 1
            bins[column, row] = current
    return bins


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    columns: np.ndarray,
    bins: np.ndarray,
    labels: np.ndarray,
    classes: int,
    copies: np.ndarray,
    tries: int,
    least: int,
    seed: int,
    pool: np.ndarray,
    importances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One tree's nodes: feature, threshold, left child (0 for a leaf; the right one follows it) and class shares.

    ``pool`` is a permutation of the columns, shuffled in place. The tree's Gini gains, which sum to 1, are added to
    ``importances``.
    """
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, one for each thread)
    rows = np.flatnonzero(copies)
    room = 2 * len(rows)
    features, children, starts, stops = (
        np.zeros(room, np.int32),
        np.zeros(room, np.int32),
        np.zeros(room, np.int32),
        np.zeros(room, np.int32),
    )
    thresholds, gains, shares = np.zeros(room), np.zeros(room), np.zeros((room, classes))
    # For each bin: the copies of each class, and then the distinct rows. The scan leaves it zeroed.
    tally, left, occupied = np.zeros((_BINS, classes + 1)), np.zeros(classes), np.zeros(_BINS // 64, np.int64)
    stops[0], nodes, node = len(rows), 1, 0
    while node < nodes:
        own, held, weight, purity = rows[starts[node] : stops[node]], shares[node], 0.0, 0.0
        for row in own:
            held[labels[row]] += copies[row]
            weight += copies[row]
        for label in range(classes):
            purity += held[label] ** 2
        best, feature, cut = -1.0, -1, 0
        for place in range(len(pool) if purity < weight**2 and len(own) >= 2 * least else 0):
            other = place + int(np.random.random() * (len(pool) - place))  # noqa: NPY002
            pool[place], pool[other] = pool[other], pool[place]
            column = bins[pool[place]]
            for row in own:
                level = np.int64(column[row])
                tally[level, labels[row]] += copies[row]
                tally[level, classes] += 1
                occupied[level >> 6] |= 1 << (level & 63)
            below, left_weight = 0.0, 0.0
            for word in range(len(occupied)):
                mask, occupied[word] = occupied[word], 0
                while mask:
                    level = 64 * word + trailing_zeros(mask)
                    mask &= mask - 1
                    left_purity, right_purity = 0.0, 0.0
                    for label in range(classes):
                        left[label] += tally[level, label]
                        left_weight += tally[level, label]
                        tally[level, label] = 0
                        left_purity += left[label] ** 2
                        right_purity += (held[label] - left[label]) ** 2
                    below += tally[level, classes]
                    tally[level, classes] = 0
                    if least <= below <= len(own) - least:
                        merit = left_purity / left_weight + right_purity / (weight - left_weight)
                        if merit > best:
                            best, feature, cut = merit, pool[place], level
            for label in range(classes):
                left[label] = 0
            if place + 1 >= tries and feature >= 0:  # columns that are constant here must not end the tree
                break
        if feature >= 0:
            middle, highest, lowest = 0, -np.inf, np.inf
            for i in range(len(own)):
                row = own[i]
                if bins[feature, row] <= cut:
                    highest = max(highest, columns[feature, row])
                    own[i], own[middle] = own[middle], row
                    middle += 1
                else:
                    lowest = min(lowest, columns[feature, row])
            features[node], thresholds[node], children[node] = feature, (highest + lowest) / 2, nodes
            starts[nodes], stops[nodes] = starts[node], starts[node] + middle
            starts[nodes + 1], stops[nodes + 1] = starts[node] + middle, stops[node]
            gains[node] = best - purity / weight
            nodes += 2
        for label in range(classes):
            held[label] /= weight
        node += 1
    gained = max(gains.sum(), 1e-12)
    for node in range(nodes):
        importances[features[node]] += gains[node] / gained
    return features[:nodes], thresholds[:nodes], children[:nodes], shares[:nodes]


# Checked bounds, because the nodes may come from a saved model.
@njit(cache=True, nogil=True, boundscheck=True)
def _vote(
    X: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    votes = np.zeros((len(X), shares.shape[1]))
    for root in roots:
        for row in range(len(X)):
            node = root
            while root + children[node] > node:
                node = root + children[node] + (X[row, features[node]] > thresholds[node])
            for label in range(shares.shape[1]):
                votes[row, label] += shares[node, label]
    return votes
