"""Weighted rank statistics. Units lie along the last axis, and leading axes (folds, candidates, draws) broadcast."""

import numpy as np
from numba import njit


def auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a case outscores a control, ties counting half. NaN where either has no weight.

    Parameters
    ----------
    scores, positive, weights
        (..., units). ``positive`` is true for cases. A comparison weighs the product of its two units' weights.

    Examples
    --------
    Of the four comparisons, the cases win three and tie one.

    >>> float(auc(np.array([1.0, 2.0, 2.0, 3.0]), np.array([False, False, True, True]), np.ones(4)))
    0.875
    """
    shape = np.broadcast_shapes(scores.shape, positive.shape, weights.shape)
    units = shape[-1]
    if scores.ndim == positive.ndim == 1:  # a bootstrap: one sort serves every weighting
        weights = np.ascontiguousarray(weights.reshape(-1, units).T[None], float)
    else:
        scores, positive, weights = np.broadcast_arrays(scores, positive, weights)
        weights = np.array(weights.reshape(-1, units, 1), float, order="C")
    scores = np.array(scores.reshape(-1, units), float, order="C")
    positive = np.array(positive.reshape(-1, units), bool, order="C")
    return _sweep(np.argsort(scores), scores, positive, weights).reshape(shape[:-1])


@njit(cache=True, nogil=True, error_model="numpy")
def _sweep(order: np.ndarray, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """AUCs (sets, weightings), by walking up each set of scores one run of ties at a time.

    ``order``, ``scores`` and ``positive`` are (sets, units), and ``weights`` is (sets, units, weightings).
    """
    sets, units, weightings = weights.shape
    won = np.zeros((sets, weightings))
    cases_below, controls_below = np.zeros_like(won), np.zeros_like(won)
    tied_cases, tied_controls = np.zeros(weightings), np.zeros(weightings)
    for s in range(sets):
        for place in range(units):
            unit = order[s, place]
            if positive[s, unit]:
                for w in range(weightings):
                    tied_cases[w] += weights[s, unit, w]
            else:
                for w in range(weightings):
                    tied_controls[w] += weights[s, unit, w]
            if place + 1 < units and scores[s, order[s, place + 1]] == scores[s, unit]:
                continue
            # The run of ties ends here. Its cases beat every control below it, and half of those in it.
            for w in range(weightings):
                won[s, w] += tied_cases[w] * (controls_below[s, w] + tied_controls[w] / 2)
                cases_below[s, w] += tied_cases[w]
                controls_below[s, w] += tied_controls[w]
                tied_cases[w] = tied_controls[w] = 0.0
    return won / (cases_below * controls_below)


def macro_auc(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC of two classes, or the mean AUC of each class against the rest.

    ``scores`` is (..., units, columns): one column, for class 1, or one for each class. ``y`` holds class numbers.
    """
    columns = scores.shape[-1]
    if columns == 1:
        return auc(scores[..., 0], y == 1, weights)
    return np.mean([auc(scores[..., label], y == label, weights) for label in range(columns)], axis=0)


def best_mcc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Matthews' correlation at the threshold that maximises it. The arguments are those of ``auc``."""
    scores, positive, weights = np.broadcast_arrays(scores, positive, weights)
    order = np.argsort(scores)
    rising = np.take_along_axis(scores, order, axis=-1)

    # Entry k describes the threshold just above the k-th lowest score.
    false_negatives = np.take_along_axis(weights * positive, order, axis=-1).cumsum(axis=-1)
    true_negatives = np.take_along_axis(weights * ~positive, order, axis=-1).cumsum(axis=-1)
    cases, controls = false_negatives[..., -1:], true_negatives[..., -1:]
    true_positives = cases - false_negatives
    false_positives = controls - true_negatives

    margins = (true_positives + false_positives) * (false_negatives + true_negatives) * cases * controls
    mcc = (true_positives * true_negatives - false_positives * false_negatives) / np.sqrt(np.maximum(margins, 1e-12))
    between_scores = rising[..., 1:] != rising[..., :-1]  # no threshold parts a tie
    return np.where(between_scores, mcc[..., :-1], 0.0).max(axis=-1)


def windowed_wins(
    scores: np.ndarray,
    weights: np.ndarray,
    cases: np.ndarray,
    controls: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the comparisons that cases win, ties counting half, and of all that they make: each (weightings,).

    ``scores`` is (units,) and ``weights`` (weightings, units). ``cases`` and ``controls`` index the units, and case
    ``i`` meets only ``controls[first[i]:stop[i]]``. The time grows as n log n, however many comparisons there are.
    """
    units = np.concatenate([cases, controls])
    is_control = np.arange(len(units)) >= len(cases)
    by_unit = np.ascontiguousarray(weights.T, float)
    # Walking up the scores, a case beats the controls that it has passed. Ties go once one way and once the other.
    orders = [np.lexsort([first_among_ties, scores[units]]) for first_among_ties in (is_control, ~is_control)]
    won = np.mean([_passed_controls(order, units, first, stop, by_unit) for order in orders], axis=0)
    return won, _passed_controls(np.argsort(~is_control), units, first, stop, by_unit)


@njit(cache=True, nogil=True)
def _passed_controls(
    order: np.ndarray, units: np.ndarray, first: np.ndarray, stop: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum over cases of their weight times that of the controls in their window that come before them in ``order``.

    ``units`` lists the cases and then the controls. The controls passed so far are kept in a Fenwick tree, in which
    node ``k`` holds the total of the ``k & -k`` controls that end at number ``k``.
    """
    cases, weightings = len(first), weights.shape[1]
    tree = np.zeros((len(units) - cases + 1, weightings))
    total = np.zeros(weightings)
    for member in order:
        weight = weights[units[member]]
        if member >= cases:
            node = member - cases + 1
            while node < len(tree):
                for w in range(weightings):
                    tree[node, w] += weight[w]
                node += node & -node
            continue
        # All up to the window's end, less those before it.
        for node, sign in ((stop[member], 1.0), (first[member], -1.0)):
            while node > 0:
                for w in range(weightings):
                    total[w] += sign * weight[w] * tree[node, w]
                node -= node & -node
    return total
