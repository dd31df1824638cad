"""From contours to one number each, under names that say the statistic and the unit."""

from functools import cache

import numpy as np
from numba import njit

from vfml.signals.arrays import Bools, Float64s, Floats

LEAST_FRAMES = 5
# Keeps rounding noise in a contour that hardly moves from having a large skew.
_STEADY = 1e-3
_MOMENTS = {"mean": 0, "sd": 1, "step": 2, "attack": 3}


def summarise(names: tuple[str, ...], contours: Floats, keep: Bools, statistics: str) -> dict[str, float]:
    """Statistics of each column of ``contours`` over the rows in ``keep``. With too few rows they are NaN.

    A name marks the statistic's place with ``{}``, and the mean leaves it empty. ``statistics`` lists any of ``mean``,
    ``sd``, a percentile such as ``p10``, ``step`` (the mean absolute change between neighbouring rows) and
    ``attack`` (the skew of that change, which has no unit).

    >>> summarise(("level{}_db",), np.arange(9.0)[:, None], np.ones(9, bool), "mean p50 step")
    {'level_db': 4.0, 'level_p50_db': 4.0, 'level_step_db': 1.0}
    """
    columns = np.ascontiguousarray(contours.T, dtype=np.float64)
    moments = np.full((len(_MOMENTS), len(names)), np.nan)
    _moments(columns, np.ascontiguousarray(keep), moments)
    ordered = None
    values: list[float] = []
    for statistic in statistics.split():
        if statistic in _MOMENTS:
            values += moments[_MOMENTS[statistic]].tolist()
            continue
        if ordered is None:
            ordered = columns.compress(keep, axis=1)
            ordered.sort()
        enough = ordered.shape[1] >= LEAST_FRAMES
        values += percentile(ordered, float(statistic[1:])).tolist() if enough else [np.nan] * len(names)
    return dict(zip(_expand(names, statistics), values, strict=True))


@njit(cache=True, nogil=True, error_model="numpy")
def _moments(columns: Float64s, keep: Bools, out: Float64s) -> None:
    """Fill `out`, (4, columns) in the order of `_MOMENTS`, in one pass. `rise` to `rise3` sum the steps' powers."""
    for column in range(len(columns)):
        count = steps = 0
        origin = total = squares = travel = rise = rise2 = rise3 = 0.0
        for row in range(len(keep)):
            if not keep[row]:
                continue
            value = columns[column, row]
            if count == 0:
                origin = value  # Sums of squares about a typical value keep their precision.
            count, total, squares = count + 1, total + value - origin, squares + (value - origin) ** 2
            if row and keep[row - 1]:
                step = value - columns[column, row - 1]
                steps, travel = steps + 1, travel + abs(step)
                rise, rise2, rise3 = rise + step, rise2 + step * step, rise3 + step * step * step
        if count >= LEAST_FRAMES:
            out[0, column] = origin + total / count
            out[1, column] = np.sqrt(abs(squares / count - (total / count) ** 2))
        if steps >= LEAST_FRAMES:
            mean = rise / steps
            variance = abs(rise2 / steps - mean * mean)
            out[2, column] = travel / steps
            out[3, column] = (rise3 / steps - mean * (3 * variance + mean * mean)) / (variance + _STEADY) ** 1.5


def percentile(ordered: Floats, percent: float) -> Floats:
    """As ``np.percentile``, of rows that are already sorted, at a twentieth of its cost on short ones."""
    last = ordered.shape[-1] - 1
    below, share = divmod(percent / 100 * last, 1)
    return ordered.T[int(below)] * (1 - share) + ordered.T[min(int(below) + 1, last)] * share


def percentiles(values: Floats, *percents: float) -> list[float]:
    """Several percentiles of one series."""
    ordered = np.sort(values)
    return [float(percentile(ordered, percent)) for percent in percents]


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
