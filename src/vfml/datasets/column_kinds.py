"""What a column of numbers holds, judged by its name and, where that does not tell, by its values."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from vfml.datasets.vocabulary import GRBAS_LETTERS, Kind, hints_at_measure, kind_by_name

LEAST_SUBJECTS = 10
"""With fewer, a measure's values can look like anything by chance."""

# The limits below were chosen by judgement, and tried on the tables in the tests.
_MOST_CODES = 5  # distinct whole numbers: a measure has more
_LEAST_SHARE_IN_STEP = 0.8  # of a counter's neighbouring values; the other gaps are people who dropped out
_MOST_RESTARTS = 4  # a counter may start again in each class or site
_LONG_SERIES = 10  # so many numbered columns of fractions are a curve or a vector, whatever their name
_LEAST_ID = 10_000
_PROBED_ROWS = 32  # these rule most columns out, so that a wide table is not gone through again
_SAMPLE_RATES_HZ = (8000, 11025, 12000, 16000, 20000, 22050, 24000, 25000, 32000, 44100, 48000, 50000, 88200, 96000)
_TIMES = (
    (1900, 2040),  # years
    (36526, 51000),  # Excel's days, from the year 2000
    (19000101, 20401231),  # dates without their hyphens
    (9e8, 2.3e9),  # Unix time
    (9e11, 2.3e12),  # the same in milliseconds
    (1e10, 1.45e10),  # SPSS's seconds since 1582
)


def kind_of(name: str, numbers: np.ndarray, subjects: np.ndarray) -> Kind | None:
    """The kind of one column, or ``None`` if nothing tells. ``numbers`` and ``subjects`` (codes) are (rows,)."""
    kind = kind_by_name(name)
    known = ~np.isnan(numbers)
    numbers, subjects = numbers[known], subjects[known]
    if kind is Kind.RATING_IF_COARSE and _is_coarse(numbers) and (name not in GRBAS_LETTERS or (numbers <= 3).all()):
        return Kind.CLINICAL
    if kind is Kind.CATEGORY and is_whole(numbers) and len(set(numbers)) >= max(LEAST_SUBJECTS, len(set(subjects))):
        return Kind.IDENTIFIER  # such as a hospital number
    if kind not in (None, Kind.RATING_IF_COARSE, Kind.IDENTIFIER_IF_WHOLE):
        return kind
    if not len(numbers) or not is_whole(numbers):
        return None
    if kind is Kind.IDENTIFIER_IF_WHOLE:
        return Kind.IDENTIFIER
    if np.isin(numbers, _SAMPLE_RATES_HZ).all():
        return Kind.QUANTITY
    if len(np.unique(subjects)) < LEAST_SUBJECTS:
        return None
    if _counts(numbers, subjects):
        return Kind.IDENTIFIER
    return Kind.DATE if any(low <= numbers.min() and numbers.max() <= high for low, high in _TIMES) else None


def possible_measures(names: list[str]) -> set[str]:
    """The names that do not settle that their column is no feature. ``level_1`` to ``level_20`` do not."""
    doubtful = (None, Kind.MEASURE, Kind.RATING_IF_COARSE, Kind.IDENTIFIER_IF_WHOLE)
    settled = [name for name in names if kind_by_name(name) not in doubtful]
    amounts = [name for name in settled if kind_by_name(name) is not Kind.CLINICAL]  # not a questionnaire's items
    return set(names).difference(settled).union(compress(amounts, in_a_series(amounts, _LONG_SERIES)))


def no_measures(names: list[str], values: np.ndarray, is_numeric: np.ndarray, subjects: np.ndarray) -> set[str]:
    """Those numeric columns of a table's ``values`` (columns, rows) whose values say that they are no features.

    They are of a known kind, or unlike both a measure and most of the table: they hold a few codes, are whole numbers
    as ages and scores are, or are the same in all the rows of each subject.
    """
    kinds = [kind_by_name(name) for name in names]
    is_open = is_numeric & np.array([kind is not Kind.MEASURE for kind in kinds], bool)
    may_be_whole = is_numeric & is_whole(values[:, :_PROBED_ROWS])
    is_named = is_open & np.array([kind is not None for kind in kinds], bool)
    is_named[is_named] = ~in_a_series(list(compress(names, is_named)), _LONG_SERIES)
    is_known, is_code, is_integer = np.zeros((3, len(names)), bool)
    for place in np.flatnonzero(is_named | (is_open & may_be_whole)):
        is_known[place] = kind_of(names[place], values[place], subjects) is not None
    if len(np.unique(subjects)) >= LEAST_SUBJECTS:
        changes = (np.diff(np.sort(values[:, :_PROBED_ROWS])) > 0).sum(axis=1)
        for place in np.flatnonzero(is_numeric & (may_be_whole | (changes < _MOST_CODES))):
            is_code[place] = holds_codes(values[place])
            is_integer[place] = is_whole(values[place])
    is_integer &= 2 * is_integer.sum() < is_numeric.sum()
    is_integer[is_integer] = [not hints_at_measure(name) for name in compress(names, is_integer)]
    is_odd = is_integer
    for is_marked in (is_code, is_numeric & _same_within_subjects(values, subjects)):
        is_odd |= is_marked & (2 * is_marked.sum() <= is_numeric.sum())  # what most columns share sets none apart
    if is_odd.any():
        is_odd &= is_open & ~in_a_series(names)
    return {names[place] for place in np.flatnonzero(is_known | is_odd)}


def is_whole(values: np.ndarray) -> np.ndarray:
    """Whether every number along the last axis is whole or missing."""
    return np.asarray(~(values % 1 > 0).any(axis=-1))


def holds_codes(numbers: np.ndarray) -> bool:
    """Whether a column has just two values, or a few whole numbers."""
    distinct = pd.Series(numbers).nunique()
    return distinct == 2 or (2 < distinct <= _MOST_CODES and bool(is_whole(numbers)))


def in_a_series(names: Sequence[str], least: int = 3) -> np.ndarray:
    """For each name, whether it is one of ``least`` or more that differ only in a number, as ``x0`` to ``x19`` do."""
    stems = [re.sub(r"\d+", "0", name) for name in names]
    sizes = Counter(stems)
    return np.array([sizes[stem] >= least for stem in stems], bool)


def _is_coarse(numbers: np.ndarray) -> bool:
    """As ratings are: never negative, and given to two decimals or the mean of a few raters."""
    steps = numbers[:, None] * [100, 12, 7]
    return bool((numbers >= 0).all() and (np.abs(steps - steps.round()) < [1e-6, 0.01, 0.01]).all(axis=0).any())


def _counts(numbers: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether whole numbers, in the table's order, number its rows or its subjects."""
    numbers = pd.DataFrame({"number": numbers, "subject": subjects}).drop_duplicates()["number"].to_numpy()
    steps, distinct = np.diff(numbers), np.unique(numbers)
    if np.mean(steps == 1) >= _LEAST_SHARE_IN_STEP and _MOST_RESTARTS * len(distinct) >= len(numbers):
        return True
    if len(distinct) < len(numbers):
        return False
    gaps = np.diff(distinct)
    is_dense = np.mean(gaps == gaps.min()) >= _LEAST_SHARE_IN_STEP
    is_sorted = (steps > 0).all() or (steps < 0).all()
    is_long = distinct[0] >= _LEAST_ID and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    # Whole measures repeat. This many values, drawn from so narrow a range, would do so about ten times.
    never_repeats = len(distinct) ** 2 / (2 * (distinct[-1] - distinct[0] + 1)) > 10
    return bool(is_dense or is_sorted or is_long or never_repeats)


def _same_within_subjects(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """(columns,): whether a column differs between subjects, but never between the rows of one."""
    order = np.argsort(subjects, kind="stable")
    is_same_subject = np.diff(subjects[order]) == 0
    first, second = order[:-1][is_same_subject], order[1:][is_same_subject]
    is_constant = np.zeros(len(values), bool)
    if 2 * len(np.unique(subjects[first])) < LEAST_SUBJECTS:
        return is_constant
    probed = np.abs(values[:, first[:_PROBED_ROWS]] - values[:, second[:_PROBED_ROWS]])
    for place in np.flatnonzero(~(probed > 0).any(axis=1)):
        column = values[place]
        varies = np.fmin.reduce(column) < np.fmax.reduce(column)
        changes = np.abs(column[first] - column[second])  # NaN where either is missing
        is_constant[place] = varies and (changes == 0).any() and not (changes > 0).any()
    return is_constant
