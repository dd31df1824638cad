"""Weighted rank statistics along the last axis. Leading axes broadcast: folds, candidates or bootstrap draws."""

import numpy as np
from numba import njit


def auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, ties counting half. NaN where a class has no weight."""
    if scores.ndim == 1 and positive.ndim == 1:
        return _reweighted_auc(scores, positive, weights)
    ordered, cases, controls = _sorted(scores, positive, weights)
    place = np.arange(scores.shape[-1])
    differs = ordered[..., 1:] != ordered[..., :-1]
    edge = np.ones((*differs.shape[:-1], 1), bool)
    first = np.maximum.accumulate(np.where(np.concatenate([edge, differs], -1), place, 0), -1)
    last = np.minimum.accumulate(np.where(np.concatenate([differs, edge], -1), place, place[-1])[..., ::-1], -1)[
        ..., ::-1
    ]
    through = controls.cumsum(-1, dtype=float)
    beaten = _take(through - controls, first) + _take(through, last)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (cases * beaten).sum(-1) / (2 * cases.sum(-1, dtype=float) * through[..., -1])


def _reweighted_auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One set of scores under many weightings, which is fastest if ``weights`` is in Fortran order."""
    order = np.argsort(scores)
    by_unit = np.ascontiguousarray(weights.reshape(-1, len(scores)).T, float)
    won, cases, controls = _sweep(order, scores[order].astype(float), positive[order], by_unit)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (won / (cases * controls)).reshape(weights.shape[:-1])


@njit(cache=True, nogil=True)
def _sweep(order: np.ndarray, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From the lowest score up: per weighting, the comparisons won, and the weights of cases and of controls."""
    totals, tied = np.zeros((3, weights.shape[1])), np.zeros((2, weights.shape[1]))
    for place in range(len(order)):
        side, own = tied[1 if positive[place] else 0], weights[order[place]]
        for k in range(len(own)):
            side[k] += own[k]
        if place + 1 == len(order) or scores[place + 1] != scores[place]:
            for k in range(len(own)):
                totals[0, k] += tied[1, k] * (totals[2, k] + tied[0, k] / 2)
                totals[1, k] += tied[1, k]
                totals[2, k] += tied[0, k]
                tied[0, k] = tied[1, k] = 0.0
    return totals


def macro_auc(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``scores`` is (..., units, columns): one column for two classes, else the mean of each class against the rest."""
    labels = range(scores.shape[-1]) if scores.shape[-1] > 1 else [1]
    return np.mean([auc(scores[..., column], y == label, weights) for column, label in enumerate(labels)], axis=0)


def best_mcc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Matthews' correlation at the threshold that maximises it."""
    ordered, cases, controls = _sorted(scores, positive, weights)
    missed, cleared = cases.cumsum(-1), controls.cumsum(-1)
    found, alarmed = missed[..., -1:] - missed, cleared[..., -1:] - cleared
    spread = (found + alarmed) * (missed + cleared) * missed[..., -1:] * cleared[..., -1:]
    values = (found * cleared - alarmed * missed) / np.sqrt(np.maximum(spread, 1e-12))
    return np.where(ordered[..., 1:] != ordered[..., :-1], values[..., :-1], 0.0).max(-1)


def _sorted(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.argsort(scores, axis=-1)
    return _take(scores, order), _take(weights * positive, order), _take(weights * ~positive, order)


def _take(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    if index.ndim == 1 or values.ndim == 1:
        return values[..., index]
    depth = max(values.ndim, index.ndim)
    return np.take_along_axis(values[(None,) * (depth - values.ndim)], index[(None,) * (depth - index.ndim)], -1)
