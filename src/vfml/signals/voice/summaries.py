"""From contours to one number each, under names that say the statistic and the unit."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

LEAST_FRAMES = 5


def summarise(
    names: tuple[str, ...], contours: NDArray[np.floating], keep: NDArray[np.bool_], statistics: str
) -> dict[str, float]:
    """Statistics of each column of ``contours`` over the rows in ``keep``. With too few rows they are NaN.

    A name marks the statistic's place with ``{}``, and the mean leaves it empty. ``statistics`` lists any of ``mean``,
    ``sd``, a percentile such as ``p10``, ``step`` (the mean absolute change between neighbouring rows) and
    ``attack`` (the skew of that change, which has no unit).

    >>> summarise(("level{}_db",), np.arange(9.0)[:, None], np.ones(9, bool), "mean p50 step")
    {'level_db': 4.0, 'level_p50_db': 4.0, 'level_step_db': 1.0}
    """
    wanted = statistics.split()
    table = np.full((len(wanted), len(names)), np.nan)
    rows = contours[keep]
    if len(rows) >= LEAST_FRAMES:
        share = np.float32(1 / len(rows))
        mean = rows.sum(axis=0) * share
        ordered = np.sort(rows.T) if " p" in f" {statistics}" else rows
        for i, statistic in enumerate(wanted):
            if statistic == "mean":
                table[i] = mean
            elif statistic == "sd":
                table[i] = np.sqrt(np.square(rows - mean).sum(axis=0) * share)
            elif statistic.startswith("p"):
                table[i] = percentile(ordered, float(statistic[1:]))
            elif len(steps := (contours[1:] - contours[:-1])[keep[1:] & keep[:-1]]) >= LEAST_FRAMES:
                table[i] = np.abs(steps).sum(axis=0) / len(steps) if statistic == "step" else skew(steps)
    return dict(zip(_expand(names, statistics), table.ravel().tolist(), strict=True))


def percentile(ordered: NDArray[np.floating], percent: float) -> NDArray[np.floating]:
    """As ``np.percentile``, of rows that are already sorted, at a twentieth of its cost on short ones."""
    below, share = divmod(percent / 100 * (ordered.shape[-1] - 1), 1)
    low, high = ordered[..., int(below)], ordered[..., min(int(below) + 1, ordered.shape[-1] - 1)]
    return low + (high - low) * share


def skew(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """The skewness along the first axis, and 0 for a constant."""
    centred = values - values.sum(axis=0) / len(values)
    squares = centred * centred
    return (squares * centred).sum(axis=0) * len(values) ** 0.5 / (squares.sum(axis=0) ** 1.5 + 1e-30)


def decibels(power: NDArray[np.floating]) -> NDArray[np.floating]:
    return 10 * np.log10(power + 1e-35)


@cache
def numbered(name: str, last: int) -> tuple[str, ...]:
    """``name`` with its ``#`` replaced by 01, 02, ... ``last``."""
    return tuple(name.replace("#", f"{number:02}") for number in range(1, last + 1))


@cache
def _expand(names: tuple[str, ...], statistics: str) -> tuple[str, ...]:
    def spelled(name: str, statistic: str) -> str:
        if statistic == "attack":
            return name.partition("{}")[0] + "_attack"
        return name.format("" if statistic == "mean" else f"_{statistic}")

    return tuple(spelled(name, statistic) for statistic in statistics.split() for name in names)
