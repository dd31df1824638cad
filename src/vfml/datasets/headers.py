"""From a grid to named columns: titles, headers of several rows or of none, units, and R's row names."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vfml.datasets.cells import MISSING, TEXT, header_key, matches, row_fault, rows_named, some
from vfml.datasets.columns import role_of
from vfml.datasets.grids import HEAD_ROWS, Grid
from vfml.datasets.named_cells import Table, distinct_names
from vfml.errors import InputError

_NUMBER = re.compile(r"[+\-\u2212]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_HEAD_CELLS = 100_000  # in a wide table, fewer rows are searched for the header
_LEAST_HEAD_ROWS = 8
_FULL = 0.75  # of the fullest row: a header with no expected name fills this much, and a title less
_JUDGED_COLUMNS = 200  # enough to tell a row of data from one of names


class Head:
    """The first rows that hold anything, and which of them is the header.

    ``wanted`` has the keys of the expected columns, and ``hits`` those that the header has.
    """

    def __init__(self, grid: Grid, wanted: Collection[str]) -> None:
        self.wanted = set(wanted)
        self.used = np.flatnonzero(grid.filled.any(axis=0))
        count = min(HEAD_ROWS, max(_LEAST_HEAD_ROWS, _HEAD_CELLS // max(1, len(grid.filled))))
        self.rows = [grid.row(place) for place in self.used[:count]]
        filled = grid.filled[:, self.used[:count]].sum(axis=0)
        hits = [self._hits(row) for row in self.rows]
        # A title may be an expected name too. A thin row counts only if it has more of them, as over merged cells.
        scores = [(len(names), size > filled.max() / 2) for names, size in zip(hits, filled, strict=True)]
        self.header = max(range(len(scores)), key=scores.__getitem__, default=0)
        self.hits = hits[self.header] if hits else set()
        if hits and len(self.hits) < 2 and not (self.hits and (scores[self.header][1] or self._is_continued())):
            self.header = int((filled >= _FULL * filled.max()).argmax())
            self.hits = hits[self.header]

    def _hits(self, row: list[str]) -> set[str]:
        return self.wanted & {header_key(cell) for cell in row if cell[:1] not in "-0123456789"}

    def _is_continued(self) -> bool:
        return self.continues(self.header, self.header + 1)

    def _recurs(self, place: int) -> bool:
        """Whether a word of this row is in its column again, as a label is. A repeated header does not count."""
        row = self.rows[place][:_JUDGED_COLUMNS]
        below = [other for other in self.rows[place + 1 :] if other[:_JUDGED_COLUMNS] != row]
        return any(_is_word(cell) and cell == other[column] for other in below for column, cell in enumerate(row))

    def is_data(self, place: int) -> bool:
        """Whether a row that should hold names holds values. Columns may be numbered, as embeddings are."""
        cells = [cell for cell in self.rows[place][:_JUDGED_COLUMNS] if cell]
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        counted = [int(cell) for cell in numbers if cell.isdecimal()]
        if len(counted) == len(numbers) > 2 and all(second == first + 1 for first, second in pairwise(counted)):
            return False
        return 2 * len(numbers) >= len(cells) or self._recurs(place)

    def continues(self, header: int, place: int) -> bool:
        """Whether the row at ``place`` belongs to the header above it, with more names or with units."""
        if place + 1 >= len(self.rows):
            return False
        upper, lower = self.rows[header], self.rows[place]
        if all(re.fullmatch(r"[-=_:\u2013\u2014]*", cell) for cell in lower):  # a rule, or no units
            return True
        expected = [column for column, name in enumerate(upper) if header_key(name) in self.wanted]
        if _lacks_names(upper, lower) and expected and all(lower[column] in ("", upper[column]) for column in expected):
            return not any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in lower)
        cells, below = lower[:_JUDGED_COLUMNS], self.rows[place + 1 :]
        has_id = any(re.search(r"\d", lower[column]) for column in expected[:2])
        if has_id or any(map(_NUMBER.fullmatch, cells)) or self._recurs(place) or lower == upper:
            return False
        over_numbers = sum(
            _is_word(cell) and any(_NUMBER.fullmatch(row[column]) for row in below[:3])
            for column, cell in enumerate(cells)
        )
        has_no_ids = not any(_is_word(lower[column]) for column in expected) and not lower[0]
        return over_numbers >= (1 if has_no_ids else max(2, sum(map(bool, cells)) / 2))


def _is_word(cell: str) -> bool:
    return cell.casefold() not in MISSING and not _NUMBER.fullmatch(cell)


def _lacks_names(upper: list[str], lower: list[str]) -> bool:
    """Whether ``upper`` alone leaves a column of ``lower`` unnamed, or names two alike."""
    names = [name for name, cell in zip(upper[1:], lower[1:], strict=True) if cell]
    return "" in names or len(set(names)) < len(names)


def _groups(upper: list[str], lower: list[str]) -> list[str]:
    """For each column, the name in ``upper`` that spans it: a merged cell is filled only at its left end."""
    groups: list[str] = []
    for name, cell in zip(upper, lower, strict=True):
        groups.append(name or (groups[-1] if groups and cell else ""))
    return groups


def _with_row_below(names: list[str], lower: list[str], wanted: set[str]) -> list[str]:
    """``Reading`` over ``rate`` and ``pause`` gives ``Reading rate`` and ``Reading pause``."""
    groups = _groups(names, lower)
    spans = Counter(groups)
    joined = []
    for group, cell in zip(groups, lower, strict=True):
        if not group or header_key(cell) in wanted or (spans[group] > 1 and role_of(cell)):
            joined.append(cell)
        else:
            joined.append(f"{group} {cell}".strip() if spans[group] > 1 else group)
    return joined


def _with_row_above(names: list[str], upper: list[str]) -> list[str]:
    """Names that repeat take their group's name before them, and a column without a name takes the one above it."""
    counts = Counter(names)
    return [
        f"{group} {name}".strip() if counts[name] > 1 or not name else name
        for group, name in zip(_groups(upper, names), names, strict=True)
    ]


def _count_named(names: list[str]) -> int:
    return len(set(names) - {""})


def _header(head: Head, grid: Grid) -> tuple[list[str], int, list[str]]:
    """The names, with ``""`` where there is none; how many of the head's rows precede the data; and notes."""
    first = last = head.header
    names = head.rows[first]
    notes = []
    if not head.hits and head.is_data(first):
        return [""] * len(names), first, _titles(head, grid, first)
    while head.continues(head.header, last + 1):
        last += 1
        lower = head.rows[last]
        if (_lacks_names(names, lower) and any(map(str.isalnum, "".join(lower)))) or head.wanted & set(
            map(header_key, lower)
        ) - head.hits:
            names = _with_row_below(names, lower, head.wanted)
            notes.append(f"Row {grid.rows[head.used[last]]} is read as part of the header.")
        else:
            shown = some([cell for cell in lower if cell])
            notes.append(f"Left out row {grid.rows[head.used[last]]}, which describes the columns: {shown}.")
    while first > 0 and _count_named(names) < len(names):
        longer = _with_row_above(names, head.rows[first - 1])
        is_title = sum(map(bool, head.rows[first - 1])) < 2 and not _has_twins(names)
        if is_title or _count_named(longer) <= _count_named(names):
            break
        names, first = longer, first - 1
    return [" ".join(name.split()) for name in names], last + 1, _titles(head, grid, first) + notes


def _has_twins(names: list[str]) -> bool:
    return _count_named(names) < sum(map(bool, names))


def _titles(head: Head, grid: Grid, header: int) -> list[str]:
    titles = [grid.rows[head.used[place]] for place in range(header) if not head.rows[place][0].startswith("sep=")]
    return [f"Left out {rows_named(titles)}, above the header."] if titles else []


def name_columns(grid: Grid, source: str, head: Head) -> Table:
    """The rows below the header. Empty rows and columns go, and so do repeats of the header."""
    if len(head.used) < 2:
        raise InputError(f"{source} has no rows of data. It needs a header row with at least one row below it.")
    names, start, notes = _header(head, grid)
    body = head.used[start:]
    body = body[~_repeats_header(grid, source, head.rows[head.header : start], head.hits)[body]]
    if not len(body):
        raise InputError(f"{source} has no rows of data below its header.")
    if grid.fields is not None:
        named_fields = grid.fields[head.used[head.header : max(start, head.header + 1)]].max()
        if _has_row_names(grid, head, body, named_fields):
            names, named_fields = ["", *names[:-1]], named_fields + 1
        notes += _check_lengths(grid, grid.fields, source, names, body, named_fields)

    has_values = np.asarray(grid.filled[:, body].any(axis=1))
    places = [place for place, name in enumerate(names) if name or has_values[place]]
    unnamed = tuple(f"column_{place + 1}" for place in places if not names[place])
    names, twins = distinct_names([names[place] or f"column_{place + 1}" for place in places])
    columns = dict(zip(names, _columns(grid, places, body), strict=True))
    copies = [name for name, original in twins.items() if columns[name].equals(columns[original])]
    if copies:
        notes.append(f"Left out a second copy of {some([twins.pop(name) for name in copies])}.")
    return Table(columns, pd.Index(grid.rows[body]), source, (*grid.notes, *notes), unnamed, twins).without(copies)


def _columns(grid: Grid, places: list[int], body: np.ndarray) -> list[pa.Array]:
    height = len(grid.rows)
    if body[-1] - body[0] + 1 == len(body):  # no copy is needed
        return [grid.cells.slice(place * height + body[0], len(body)) for place in places]
    cells = grid.cells.filter(np.tile(np.isin(np.arange(height), body), len(grid.filled)))
    return [cells.slice(place * len(body), len(body)) for place in places]


def _repeats_header(grid: Grid, source: str, header_rows: list[list[str]], hits: set[str]) -> np.ndarray:
    """For each row, whether it is the header again, as in files that were joined. Another header stops the run."""
    height = len(grid.rows)
    repeats = np.zeros(height, bool)
    for header in header_rows:
        words = [place for place, name in enumerate(header) if _is_word(name)]
        expected = [place for place in words if header_key(header[place]) in hits]
        telling = (expected if len(expected) > 1 else words) or [0]
        names = pa.array([header[place] for place in words], TEXT)
        is_name = [np.asarray(pc.is_in(grid.column(place), names)) for place in (telling[0], telling[-1])]
        suspects = np.flatnonzero(is_name[0] & is_name[1])
        named = np.flatnonzero(np.array(header, object))
        cells = np.array(grid.cells.take(np.add.outer(suspects, named * height).ravel()), object)  # suspects x named
        is_same = np.asarray((cells.reshape(-1, len(named)) == np.array(header, object)[named]).all(axis=1))
        repeats[suspects[is_same]] = True
        if len(telling) > 1 and len(header_rows) == 1 and not is_same.all():
            fault = "a second header, with other columns or another order"
            raise InputError(row_fault(source, grid.rows[suspects[~is_same]], fault, "Give all rows one layout."))
    return repeats


def _has_row_names(grid: Grid, head: Head, body: np.ndarray, named_fields: int) -> bool:
    """R's ``write.table`` starts each row with its name, and leaves that column out of the header."""
    if (
        grid.fields is None
        or (grid.fields[body] != named_fields + 1).any()
        or not grid.filled[named_fields, body].any()
    ):
        return False
    first_column = grid.column(0).take(body)
    if len(first_column.unique()) < len(body):
        return False
    # Without R's quotes, a last name may be lacking instead, or a decimal comma may have split every row.
    starts_with_expected = header_key(head.rows[head.header][0]) in head.wanted
    is_counter = (
        matches(first_column, r"[1-9]\d*").all() and not matches(grid.column(1).take(body), r".*\d[.,]\d+").all()
    )
    return (
        grid.quoted
        or (grid.separator != "," and is_counter and (not starts_with_expected or _second_is_id(grid, body)))
        or "column_1" in head.wanted
    )


def _second_is_id(grid: Grid, body: np.ndarray) -> bool:
    """Whether the second column has too many values to be a label."""
    return bool(len(grid.column(1).take(body).unique()) > max(5, np.sqrt(len(body)) / 2))


def _check_lengths(
    grid: Grid, fields: np.ndarray, source: str, names: list[str], body: np.ndarray, named_fields: int
) -> list[str]:
    """Stop where a line's cells may have slipped out of their columns. Notes are returned."""
    last_named = max((place for place, name in enumerate(names) if name), default=named_fields - 1)
    long = body[fields[body] > named_fields]
    spilling = long[grid.filled[last_named + 1 :, long].any(axis=0)]
    if len(spilling):
        stray = next(cell for cell in grid.row(spilling[0])[last_named + 1 :] if cell)
        remedy = "Name the column, or put quotes around a cell that holds the separator."
        raise InputError(row_fault(source, grid.rows[spilling], f"'{stray}' is in a column with no name", remedy))
    short = body[(fields[body] <= last_named) & (fields[body] > 1)]
    if not len(short):
        return []
    if not grid.complete and short[0] == len(grid.rows) - 1:
        raise InputError(f"{source} ends in the middle of row {grid.rows[-1]}. If it was cut short, copy it again.")
    if grid.separator == " ":
        fault = f"it has {fields[short[0]]} cells for {last_named + 1} columns, and spaces do not show which is empty"
        raise InputError(row_fault(source, grid.rows[short], fault, "Write NA there, or save the table as CSV."))
    return [f"The last cells of {rows_named(grid.rows[short])} are lacking, and are read as empty."]
