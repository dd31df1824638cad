"""95% intervals from a bootstrap over subjects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DRAWS = 1000
Z = 1.959964
"""The normal quantile of a 95% interval."""
_BOOTSTRAP_STREAM = 7  # keeps these draws apart from others made with the same seed
WIDENING = 1.5
"""A cross-validated figure varies more than resampling its scores shows, because each subject is tested once and also
trains the other folds' models. With no effect those two roles weigh about equally, which doubles the variance and
asks for a factor of 1.41; small simulated cohorts ask for a little more. This flat factor serves differences and side
analyses. A study's own metrics take ``training_widening``."""
_TRAINING_VARIANCE = 1.1  # at chance, as a multiple of an AUC's own variance there; set by simulation
_MOST_WIDENING = 1.6
_MOST_CELLS, _LEAST_DRAWS = 10_000_000, 200  # draws x units


class Estimate(NamedTuple):
    """A figure with its 95% interval. All three are NaN if it cannot be had.

    Attributes
    ----------
    value, low, high : float

    Examples
    --------
    >>> print(Estimate(0.875, 0.71, 0.953))
    0.88 (0.71 to 0.95)
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "missing" if np.isnan(self.value) else f"{self.value:z.2f} ({self.low:z.2f} to {self.high:z.2f})"


MISSING = Estimate(np.nan, np.nan, np.nan)


def affordable_draws(units: int) -> int:
    """``DRAWS``, or fewer above 10,000 units, so that memory does not grow with the cohort."""
    return int(np.clip(_MOST_CELLS // units, _LEAST_DRAWS, DRAWS))


def training_widening(aucs: np.ndarray, class_sizes: np.ndarray, n_features: int) -> float:
    """How much wider than the bootstrap's a cross-validated interval has to be, from the AUC in each draw.

    Training adds a variance of its own. At chance, that is about the variance which the AUC has anyway. It fades as the
    evidence, z squared, outgrows the number of features, because the folds then all learn the same model.
    """
    total, auc = class_sizes.sum(), aucs[0]
    each_against_rest = (total + 1) / (12 * class_sizes * (total - class_sizes))  # Mann and Whitney's variance
    at_chance = each_against_rest.mean() / (len(class_sizes) - 1)
    z_squared = max(auc - 0.5, 0) ** 2 / at_chance
    training = _TRAINING_VARIANCE * at_chance / (1 + z_squared / (2 * n_features))
    # An AUC's variance shrinks towards 0 and 1 as a share's does, so the two are compared as they would be at 0.5.
    variance = np.nanvar(aucs[1:])
    testing = variance / (4 * auc * (1 - auc)) if variance > 1e-12 and 0 < auc < 1 else 1 / (8 * class_sizes.min())
    return min(float(np.sqrt(1 + training / testing)), _MOST_WIDENING)


def bootstrap_counts(
    groups: np.ndarray, classes: np.ndarray | None = None, *, seed: int = 0, draws: int = DRAWS
) -> np.ndarray:
    """How often each row is drawn when whole groups are resampled: (1 + draws, rows), first the sample itself.

    ``groups`` and ``classes`` are (rows,). Groups are drawn within the class of their first row, so that every draw
    has the same class sizes.
    """
    _, first_row, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    class_of_group = np.zeros(len(first_row)) if classes is None else np.asarray(classes)[first_row]
    random = np.random.default_rng([seed, _BOOTSTRAP_STREAM])
    counts = np.ones((1 + draws, len(first_row)), np.float32)
    for label in np.unique(class_of_group):
        members = np.flatnonzero(class_of_group == label)
        picks = random.integers(len(members), size=(draws, len(members)))
        cells = picks + len(members) * np.arange(draws)[:, None]  # each draw is tallied in cells of its own
        counts[1:, members] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
    return counts[:, group_of_row]


def groups_of(subject: np.ndarray, pairs: pd.Series | None) -> np.ndarray:
    """What is split and resampled as a whole, numbered from 0: the subject's pair, or else the subject."""
    if pairs is None:
        return subject
    pair = pd.factorize(pairs.groupby(subject).transform("first"))[0]  # -1 without a pair
    return pd.factorize(np.where(pair >= 0, subject.max() + 1 + pair, subject))[0]


def constant_within(groups: np.ndarray, values: np.ndarray) -> bool:
    """Whether the members of each group all have the same value. Both are (rows,)."""
    _, first_row, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    return bool((values == values[first_row][group_of_row]).all())


def subject_draws(group: np.ndarray, subject: np.ndarray, y: np.ndarray, seed: int = 0) -> np.ndarray:
    """Bootstrap weights (1 + draws, units): whole groups, drawn within classes where each group has just one."""
    counts = bootstrap_counts(
        group, y if constant_within(group, y) else None, seed=seed, draws=affordable_draws(len(y))
    )
    units_of_subject = np.bincount(subject)[subject]
    return np.asfortranarray(counts / units_of_subject)  # the order in which ``auc`` reads them


def percentile_interval(
    values: np.ndarray, *, widening: float = WIDENING, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Estimate:
    """From a statistic's value in each draw. A hold-out, whose subjects train nothing, takes ``widening=1``."""
    value, draws = float(values[0]), values[1:][np.isfinite(values[1:])]
    if not np.isfinite(value) or not len(draws):
        return MISSING
    low, high = np.clip(value + widening * (np.quantile(draws, [0.025, 0.975]) - value), *bounds)
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def share_interval(values: np.ndarray, n_subjects: float, *, widening: float = WIDENING) -> Estimate:
    """For a statistic between 0 and 1: Wilson's interval, at the sample size that gives the bootstrap's variance.

    Unlike a percentile interval it keeps a width at a perfect score, where ``n_subjects`` stands in for that size.
    """
    value, draws = float(values[0]), values[1:][np.isfinite(values[1:])]
    if not np.isfinite(value) or not len(draws):
        return MISSING
    variance = float(draws.var())
    size = value * (1 - value) / variance if variance > 1e-12 and 0 < value < 1 else n_subjects
    pull = (Z * widening) ** 2 / size  # Wilson's z^2 / n
    middle = (value + pull / 2) / (1 + pull)
    half = np.sqrt(pull * value * (1 - value) + pull * pull / 4) / (1 + pull)
    return Estimate(value, min(value, max(0.0, float(middle - half))), max(value, min(1.0, float(middle + half))))


def mean_interval(values: np.ndarray, groups: np.ndarray, *, seed: int = 0, widening: float = WIDENING) -> Estimate:
    """The mean of ``values`` over rows, with whole groups resampled."""
    names, member = np.unique(groups, return_inverse=True)
    counts = bootstrap_counts(np.arange(len(names)), seed=seed).astype(float)
    return percentile_interval(counts @ np.bincount(member, values) / (counts @ np.bincount(member)), widening=widening)
