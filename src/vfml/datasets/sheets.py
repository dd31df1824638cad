"""Which sheets of a workbook hold the table, and how several become one."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets.cells import header_key, rows_named, setting, some
from vfml.datasets.grids import Workbook
from vfml.datasets.headers import Head, name_columns
from vfml.datasets.named_cells import Table, find_column
from vfml.errors import InputError, suggest


def read_sheets(path: Path, expect: Sequence[str], chosen: Sequence[str] | None) -> Table:
    """The ``chosen`` sheets as one table, or else the one visible sheet that has the expected columns.

    ``expect`` starts with the column that joins sheets. ``chosen=None`` says that the user has no setting for them.
    """
    book = Workbook(path)
    wanted = {header_key(name) for name in expect}
    names = list(dict.fromkeys(_find_sheet(book, name) for name in chosen)) if chosen else book.visible
    grids = {name: book.grid(name) for name in names}
    heads = {name: Head(grid, wanted) for name, grid in grids.items()}
    empty = [name for name, head in heads.items() if len(head.used) < 2]
    if not chosen:
        filled = {name: head for name, head in heads.items() if name not in empty}
        if not filled:
            hidden = [name for name in book.sheets if name not in book.visible]
            remedy = f" To read a hidden sheet, add {setting('sheet', hidden[:1])}." if hidden else ""
            raise InputError(f"{path} has no rows of data.{remedy}")
        names = [_only_fitting(path, filled, expect, can_choose=chosen is not None)]
    sources = {name: f"{path}, sheet '{name}'" if len(book.sheets) > 1 else str(path) for name in names}
    tables = {name: name_columns(grids[name], sources[name], heads[name]) for name in names}
    table = tables[names[0]] if len(names) == 1 else _combine(path, tables, expect)
    unread = [name if name in book.visible else f"{name} (hidden)" for name in book.sheets if name not in names + empty]
    return table.noting(f"Read sheet {some(names)}, and not {some(unread)}.") if unread else table


def _find_sheet(book: Workbook, name: str) -> str:
    """By its name, or else by its place, counted from 1."""
    places = {str(place): sheet for place, sheet in enumerate(book.sheets, start=1)}
    if sheet := find_column(book.sheets, name) or places.get(name):
        return sheet
    raise InputError(f"{book.path} has no sheet '{name}' (dataset.sheet). {suggest(name, book.sheets)}")


def _only_fitting(path: Path, heads: dict[str, Head], expect: Sequence[str], *, can_choose: bool) -> str:
    anywhere = set().union(*(head.hits for head in heads.values()))
    complete = [name for name, head in heads.items() if head.hits == anywhere]
    if not anywhere or (len(complete) == 1 and len(anywhere) > 2):
        return complete[0]
    widths = {name: sum(map(bool, head.rows[head.header])) for name, head in heads.items()}
    if len(complete) > 1:
        fitting, cause, verb = complete, f"sheets {some(complete)} each hold such a table", "read them as one"
    else:
        # Beside a sheet with just subjects and labels, a wider one about the same subjects may hold the measures.
        least_width = widths[complete[0]] if complete else 0
        fitting = [
            name for name, head in heads.items() if name in complete or (head.hits and widths[name] > least_width)
        ]
        if len(fitting) == 1:
            return fitting[0]
        held = {name: [column for column in expect if header_key(column) in heads[name].hits] for name in fitting}
        cause, verb = "; ".join(f"sheet '{name}' has {some(held[name])}" for name in fitting[:3]), "join them"
    if not can_choose:
        raise InputError(f"{path}: {cause}. Save the table that you mean as a file of its own.")
    alone = f", or name one, as in {setting('sheet', complete[:1])}" if complete else ""
    raise InputError(f"{path}: {cause}. To {verb}, add {setting('sheet', fitting)}{alone}.")


def _combine(path: Path, tables: dict[str, Table], expect: Sequence[str]) -> Table:
    """Sheets with the same columns are stacked, and the stacks are joined."""
    wanted = {header_key(name) for name in expect}
    spellings: dict[str, str] = {}
    stacks: list[dict[str, pd.DataFrame]] = []
    notes = []
    for sheet, table in tables.items():
        frame = table.frame().rename(columns=lambda name: spellings.setdefault(header_key(name), name))
        if table.twins or frame.columns.has_duplicates:
            twin = next(iter(table.twins.values()), None) or frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"{table.source} has two columns called '{twin}'. Rename or remove one.")
        frame.index = pd.Index([f"{row} of sheet '{sheet}'" for row in table.rows])
        stack = next((stack for stack in stacks if _is_continued(next(iter(stack.values())), frame, wanted)), None)
        if stack is None:
            stacks.append({sheet: frame})
        else:
            stack[sheet] = frame
        notes += [f"Sheet '{sheet}': {note}" for note in table.notes]
    parts = {next(iter(stack)): _stack(stack, expect, notes) for stack in stacks}
    (_, joined), *others = sorted(parts.items(), key=lambda part: -len(part[1]))
    for sheet, other in others:
        joined = _join(path, joined, other, sheet, expect, notes)
    unnamed = tuple(name for table in tables.values() for name in table.unnamed)
    return replace(Table.of(joined, str(path)), rows=joined.index, notes=tuple(notes), unnamed=unnamed)


def _is_continued(first: pd.DataFrame, second: pd.DataFrame, wanted: Collection[str]) -> bool:
    """Whether ``second`` has more rows of the same table, and not more columns for the same rows."""
    first_keys, second_keys = (set(map(header_key, frame)) for frame in (first, second))
    expected = first_keys.intersection(wanted)
    if expected != second_keys.intersection(wanted):
        return False
    first_keys, second_keys = first_keys - expected, second_keys - expected
    if 2 * len(first_keys & second_keys) < min(len(first_keys), len(second_keys)):
        return False
    return len(expected) > 1 or first.iloc[:, 0].tolist() != second.iloc[:, 0].tolist()


def _stack(frames: dict[str, pd.DataFrame], expect: Sequence[str], notes: list[str]) -> pd.DataFrame:
    stacked = pd.concat(frames.values())
    if len(frames) == 1:
        return stacked
    sheets = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    notes.append(f"The rows of sheets {some(list(frames))} follow each other; the column 'sheet' tells them apart.")
    if partial := stacked.columns[stacked.isna().any()].tolist():
        notes.append(f"Some of these sheets lack {some(partial)}, which is read as empty there.")
    if subject := find_column(stacked, expect[0]):
        sheets_per_id = pd.Series(sheets, stacked.index).groupby(stacked[subject]).nunique().drop("", errors="ignore")
        if len(shared := sheets_per_id.index[sheets_per_id > 1]):
            notes.append(f"Ids on several sheets are taken for one person each: {some(shared)}.")
    return stacked.fillna("").assign(**{"sheet_name" if find_column(stacked, "sheet") else "sheet": sheets})


def _join(
    path: Path, table: pd.DataFrame, other: pd.DataFrame, sheet: str, expect: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """``table`` with the columns of ``other``, which has no more rows than it. By id where both have one."""
    ours, theirs = _shared_ids(table, other, expect)
    if ours and theirs and other[theirs].str.casefold().is_unique:
        places = pd.Index(other[theirs].str.casefold()).get_indexer(table[ours].str.casefold())
        if len(unused := other.index.delete(places[places >= 0])):
            notes.append(f"Left out {rows_named(unused)}, whose {theirs} no other sheet has.")
        if len(lacking := table.index[places < 0]):
            notes.append(f"Sheet '{sheet}' has nothing for {rows_named(lacking)}.")
        added = other.reset_index(drop=True).reindex(places, fill_value="")
        added[theirs] = table[ours].to_numpy()
        notes.append(f"Sheet '{sheet}' is joined by '{theirs}'.")
    elif len(table) == len(other) and not (ours and theirs and table[ours].tolist() != other[theirs].tolist()):
        added = other
        notes.append(f"Sheet '{sheet}' is joined row by row, since no column names each of its rows.")
    else:
        raise InputError(
            f"{path}: sheet '{sheet}' cannot be joined to the others. It needs either one row for each {expect[0]}, "
            "or the same rows in the same order. Leave it out of dataset.sheet."
        )
    added = added.set_axis(table.index)
    for name in added.columns.intersection(table.columns):
        cells = added.pop(name)
        differs = (cells.str.casefold() != table[name].str.casefold()) & (cells != "")
        if differs.any() and find_column(expect, name):
            row = differs.idxmax()
            raise InputError(f"{path}, row {row}: {name} is '{table[name][row]}', but '{cells[row]}' on '{sheet}'.")
        if differs.any():
            added[f"{sheet} {name}"] = cells
    return pd.concat([table, added], axis=1)


def _shared_ids(table: pd.DataFrame, other: pd.DataFrame, expect: Sequence[str]) -> tuple[str | None, str | None]:
    """The column of each that says which row is which. One of them may have it first, under another name."""
    first = table.columns[0]
    if first in other and table[first].is_unique and set(table[first]) == set(other[first]):
        return first, first
    ours, theirs = (find_column(frame, expect[0]) or frame.columns[0] for frame in (table, other))
    is_named = [bool(find_column(frame, expect[0])) for frame in (table, other)]
    overlap = table[ours].str.casefold().isin(other[theirs].str.casefold()).mean()
    covers = other[theirs].str.casefold().isin(table[ours].str.casefold()).mean()
    return (ours, theirs) if all(is_named) or min(overlap, covers) > 0.5 else (None, None)
