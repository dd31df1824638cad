"""95% intervals from a bootstrap over subjects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DRAWS = 1000
Z = 1.959964
WIDENING = 1.5
"""A cross-validated figure varies more than resampling its scores shows, because each subject is tested once and also
trains the other folds' models. With no effect those two roles weigh about equally, which doubles the variance and
asks for a factor of 1.41. That covered as little as 91% in small simulated cohorts, hence a little more."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "missing" if np.isnan(self.value) else f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


MISSING = Estimate(np.nan, np.nan, np.nan)


def resample(groups: np.ndarray, strata: np.ndarray | None = None, *, seed: int = 0, draws: int = DRAWS) -> np.ndarray:
    """How often each row is drawn when whole groups are resampled: (1 + draws, rows), first the sample itself.

    Groups are drawn within ``strata`` (one value per row, taken from a group's first row), which keeps class sizes.
    """
    _, first, member = np.unique(groups, return_index=True, return_inverse=True)
    stratum = np.zeros(len(first)) if strata is None else np.asarray(strata)[first]
    random = np.random.default_rng([seed, 7])
    counts = np.ones((1 + draws, len(first)), np.float32)
    for value in np.unique(stratum):
        own = np.flatnonzero(stratum == value)
        picks = random.integers(len(own), size=(draws, len(own))) + len(own) * np.arange(draws)[:, None]
        counts[1:, own] = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
    return counts[:, member]


def groups_of(subject: np.ndarray, pairs: pd.Series | None) -> np.ndarray:
    """What is split and resampled as a whole, numbered from 0: the subject's pair, or else the subject."""
    if pairs is None:
        return subject
    pair = pd.factorize(pairs.groupby(subject).transform("first"))[0]
    return pd.factorize(np.where(pair >= 0, -1 - pair, subject))[0]


def subject_draws(group: np.ndarray, subject: np.ndarray, y: np.ndarray, seed: int = 0) -> np.ndarray:
    """Bootstrap weights (1 + draws, units): whole groups, drawn within classes where each group has just one."""
    unmixed = len(np.unique(group * (y.max() + 1) + y)) == len(np.unique(group))
    return np.asfortranarray(resample(group, y if unmixed else None, seed=seed) / np.bincount(subject)[subject])


def percentile_interval(
    values: np.ndarray, *, widening: float = WIDENING, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Estimate:
    """From a statistic's values under ``resample``. A hold-out, whose subjects train nothing, takes ``widening=1``."""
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
    k = (Z * widening) ** 2 / size
    middle, half = (value + k / 2) / (1 + k), np.sqrt(k * value * (1 - value) + k * k / 4) / (1 + k)
    return Estimate(value, min(value, max(0.0, float(middle - half))), max(value, min(1.0, float(middle + half))))


def mean_interval(values: np.ndarray, groups: np.ndarray, *, seed: int = 0, widening: float = WIDENING) -> Estimate:
    """The mean of ``values`` over rows, with whole groups resampled."""
    names, member = np.unique(groups, return_inverse=True)
    counts = resample(np.arange(len(names)), seed=seed).astype(float)
    return percentile_interval(counts @ np.bincount(member, values) / (counts @ np.bincount(member)), widening=widening)
