"""Numbers that stand for "no value", such as 999: those that the user declares, and those that look like it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vfml.datasets.cells import setting, to_number
from vfml.datasets.column_kinds import is_whole
from vfml.datasets.named_cells import find_column

NINES = (999, 9999, 99999, 999999, 999.9, 999.99, -99, -999, -9999, -99999, -99.9, -99.99)
_RARER = (99, 888, 8888, 777, 997, 998, -88, -77, -98, -9, -1)  # these are more often real
CODES = (*NINES, *_RARER)
_LEAST_REPEATS = 3  # before a code among continuous values is no coincidence


def stands_apart(code: float, others: np.ndarray) -> bool:
    """Whether a code is plainly not one of the quantities ``others``, which are distinct, sorted and hold no code.

    It must lie farther from them than they span, or twice as far if it is a rarer code, or be the only negative one.
    """
    if len(others) < (1 if code in NINES else 2):
        return False
    gap, span = max(code - others[-1], others[0] - code), others[-1] - others[0]
    if code < 0 <= others[0] and (code != -1 or (others % 1).any()):  # a scale may run from -1
        return True
    return code != -1 and bool(gap > span * (1 if code in NINES else 2))


def find_codes(values: np.ndarray) -> dict[float, tuple[list[int], list[int]]]:
    """For each code that some column of ``values`` (columns x rows) seems to use: those columns, and the other
    columns that hold the same number as a plausible value."""
    lowest, highest = np.fmin.reduce(values, axis=1, initial=np.inf), np.fmax.reduce(values, axis=1, initial=-np.inf)
    found = {}
    for code in CODES:
        # Only the nines are suspect in the midst of other values.
        is_outer = np.isin(lowest, CODES) if code < 0 else np.isin(highest, CODES)
        spanning = np.flatnonzero((lowest <= code) & (code <= highest) & (is_outer | (code in NINES)))
        holders = [int(column) for column in spanning if (values[column] == code).any()]
        suspects = [column for column in holders if _is_code(code, values[column])]
        if suspects:
            # Where one column has the code, a whole number among another's fractions is that code too.
            plausible = [column for column in holders if column not in suspects and is_whole(values[column])]
            found[float(code)] = [column for column in holders if column not in plausible], plausible
    return found


def _is_code(code: float, column: np.ndarray) -> bool:
    others, counts = np.unique(column[~np.isin(column, CODES) & ~np.isnan(column)], return_counts=True)
    repeats = np.count_nonzero(column == code)
    is_spike = code in NINES and repeats >= _LEAST_REPEATS and repeats > 2 * counts.max(initial=0)
    return is_spike or stands_apart(code, others)


@dataclass(frozen=True)
class Declared:
    """The setting ``dataset.missing``: entries such as ``999`` for every column, or ``F1:999`` for one."""

    entries: tuple[str, ...]
    everywhere: tuple[str, ...]
    by_column: Mapping[str, list[str]]

    @classmethod
    def of(cls, entries: Sequence[str], columns: Collection[str], roles: Mapping[str, str]) -> "Declared":
        """``roles`` gives the column of each role, so that ``age:0`` works under any header."""
        everywhere = []
        by_column: dict[str, list[str]] = {}
        for entry in entries:
            name, _, code = entry.rpartition(":")
            if column := name and (find_column(columns, name) or roles.get(name)):
                by_column.setdefault(column, []).append(code.strip())
            else:
                everywhere.append(entry.strip())
        return cls(tuple(entries), tuple(everywhere), by_column)

    def codes(self, column: str) -> list[str]:
        """What means "no value" in a column."""
        return [*self.everywhere, *self.by_column.get(column, ())]

    def blank(self, values: np.ndarray, names: list[str]) -> None:
        """Set the declared numbers in ``values`` (columns x rows) to NaN."""
        for code in self.everywhere:
            values[values == to_number(code)] = np.nan
        for name in self.by_column.keys() & set(names):
            column = values[names.index(name)]
            column[np.isin(column, [to_number(code) for code in self.by_column[name]])] = np.nan

    def adding(self, entries: Sequence[str]) -> str:
        """The setting with more entries, ready to paste."""
        return setting("missing", [*self.entries, *entries])
