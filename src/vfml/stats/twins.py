"""Rows of a table that are equal but for rounding, more closely than chance allows."""

import numpy as np
from numpy.typing import NDArray

CHANCE = 1e-6
"""The share of tables of unrelated rows that may show a pair."""

_Values = NDArray[np.float64]
_Positions = NDArray[np.intp]

_COLUMNS = 24  # the most that give evidence, and that a model keeps
_SEARCHED, _NEIGHBOURS = 6, 4  # the columns in which a row's nearest others are sought, and how many
_SAMPLED_ROWS = 500  # enough to tell a fine column from a coarse one
_DIGITS = 6  # single precision keeps no more
_COARSEST_UNIT = 0.01  # of a value rounded to 2 decimals, and relative to one rounded to 3 digits
# Scores, counts and codes agree in many columns at once, as at the ceiling of a questionnaire. They give no evidence.
_COARSE = 0.05
# However many digits it has, a value may be one of a few, such as a sample rate over a whole number of samples.
_LEAST_CHANCE = 1e-3
_CHUNK_VALUES = 2**20


def twins(values: _Values, groups: _Positions) -> _Positions:
    """(pairs, 2): rows of different groups that agree in every column, the earlier row first.

    ``values`` is (rows, columns), with NaN for what is missing. Two values agree if one could be the other rounded.
    Of many equal rows, each is paired with some other, not with all.
    """
    if len(values) < 2:
        return np.empty((0, 2), np.intp)
    finest = values[:, finest_columns(values)]
    pairs = _near_pairs(finest[:, :_SEARCHED], groups)
    pairs = _agreeing(values, _agreeing(finest, pairs))
    if not len(pairs):
        return pairs
    sizes = np.bincount(groups).astype(float)
    comparisons = (sizes.sum() ** 2 - (sizes**2).sum()) / 2
    return pairs[_log_chances(finest, pairs) + np.log(comparisons) < np.log(CHANCE)]


def finest_columns(values: _Values) -> _Positions:
    """The columns of (rows, columns) that best tell rows apart, even when coarsely rounded; the best first."""
    sample = values[:: -(-len(values) // _SAMPLED_ROWS)]
    distinct = np.zeros(values.shape[1])
    for scaled in _in_coarsest_units(sample):
        distinct += (np.diff(np.sort(np.rint(scaled), axis=0), axis=0) > 0).sum(axis=0)
    return np.argsort(-distinct, kind="stable")[:_COLUMNS]


def _in_coarsest_units(values: _Values) -> tuple[_Values, _Values]:
    """Two scales on which rounding moves a value by half a unit at most: to digits, and to digits or decimals."""
    size = np.abs(values)
    logarithm = np.log(np.maximum(size, 1e-300))
    to_digits = np.sign(values) * (logarithm - np.log(1e-300))
    to_either = np.sign(values) * np.where(size < 1, size, 1 + logarithm)
    return to_digits / _COARSEST_UNIT, to_either / _COARSEST_UNIT


def _near_pairs(values: _Values, groups: _Positions) -> _Positions:
    """(pairs, 2): each row with its nearest few, if they are of another group and within the coarsest rounding."""
    from scipy.spatial import KDTree

    found = []
    for scaled in _in_coarsest_units(values):
        # A tree cannot part equal points, so it holds one of each.
        points, point_of_row = np.unique(np.nan_to_num(scaled, nan=1e9), axis=0, return_inverse=True)
        by_point = np.argsort(point_of_row, kind="stable")
        starts = np.searchsorted(point_of_row[by_point], np.arange(len(points) + 1))
        _, nearest = KDTree(points).query(points, _NEIGHBOURS, p=np.inf, distance_upper_bound=1)
        rows, ranks = np.nonzero(nearest[point_of_row] < len(points))
        neighbours = nearest[point_of_row[rows], ranks]
        first_there, last_there = by_point[starts[neighbours]], by_point[starts[neighbours + 1] - 1]
        same_point = np.diff(point_of_row[by_point]) == 0
        found += [(rows, first_there), (rows, last_there), (by_point[:-1][same_point], by_point[1:][same_point])]
    first, second = np.sort(np.hstack(found), axis=0)
    codes = np.unique((first * len(values) + second)[groups[first] != groups[second]])
    return np.column_stack(np.divmod(codes, len(values)))


def _agreeing(values: _Values, pairs: _Positions) -> _Positions:
    """Those of (pairs, 2) whose rows agree in every column."""
    kept = []
    for some in np.array_split(pairs, 1 + len(pairs) * values.shape[1] // _CHUNK_VALUES):
        first, second = values[some[:, 0]], values[some[:, 1]]
        close = np.abs(first - second) <= _tolerance(first, second)
        kept.append(some[(close | np.isnan(first) & np.isnan(second)).all(axis=1)])
    return np.concatenate(kept)


def _tolerance(first: _Values, second: _Values) -> _Values:
    """How far apart two roundings of one value can be: half of each one's last digit."""
    return (_last_digit(first) + _last_digit(second)) / 2


def _last_digit(values: _Values) -> _Values:
    """The unit of each value's last digit, such as 0.001 for 0.125. Zeros count up to 3 digits and 2 decimals."""
    size = np.abs(values)
    leading = 10 ** np.floor(np.log10(np.where(size > 0, size, _COARSEST_UNIT) * (1 + 1e-6)))
    unit = leading / 10 ** (_DIGITS - 1)
    for _ in range(_DIGITS - 1):
        multiple = size / (10 * unit)
        unit = np.where(np.abs(multiple - np.rint(multiple)) <= 2e-7 * multiple, 10 * unit, unit)
    return np.minimum(unit, np.maximum(leading, 1) * _COARSEST_UNIT)


def _log_chances(values: _Values, pairs: _Positions) -> _Values:
    """For each pair, the log of the chance that an unrelated row agrees as well with it."""
    # Copies would make their own values look common.
    others = values[np.setdiff1d(np.arange(len(values)), pairs[:, 1])]
    first, second = values[pairs[:, 0]], values[pairs[:, 1]]
    tolerance = _tolerance(first, second)
    chances = np.column_stack([_chances(*column) for column in zip(others.T, first.T, tolerance.T, strict=True)])
    chances = np.maximum(chances, _LEAST_CHANCE) / np.maximum(_unexplained(others), 1e-9)
    return np.log(np.where(chances < _COARSE, chances, 1)).sum(axis=1)


def _chances(column: _Values, wanted: _Values, tolerance: _Values) -> _Values:
    """For each wanted value, the chance that another row's lies within its tolerance. It is 1 for a missing one."""
    known = np.sort(column[np.isfinite(column)])
    gaps = np.diff(known)
    if np.count_nonzero(gaps) < 2:
        return np.ones(len(wanted))
    # Among whole numbers, or any other grid, a value stands for all up to its neighbours.
    width = np.maximum(tolerance, gaps[gaps > 0].min() if not gaps.all() or not (known % 1).any() else 0)
    within = np.searchsorted(known, wanted + tolerance / 2, "right") - np.searchsorted(known, wanted - tolerance / 2)
    # Few rows show few agreements, so the density of the middle half sets a floor.
    low, high = np.quantile(known, [0.25, 0.75])
    by_density = width / 2 / np.maximum(high - low, width / 2)
    return np.where(np.isnan(wanted), 1, np.maximum((within - 1) / len(known), by_density))


def _unexplained(values: _Values) -> _Values:
    """For each column, the share of its spread in rank that the columns before it leave unexplained.

    A column that follows from others, as DDP jitter from RAP, agrees whenever they do, and is no more evidence.
    """
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T]).astype(float)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    left = np.abs(np.diag(np.linalg.qr(ranks, mode="r")))
    return np.pad(left, (0, values.shape[1] - len(left)))
