"""A table's named columns, kept in Arrow because pandas spends a millisecond on each of a wide table's columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from vfml.datasets.cells import TEXT, as_array, header_key, rows_named, some


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column that ``name`` means, however it is capitalised or spaced."""
    key = header_key(name)
    alike = [column for column in columns if header_key(column) == key]
    return name if name in alike else next(iter(alike), None)


@dataclass(frozen=True)
class Table:
    """Cells under their column names, and what was noticed on the way."""

    columns: dict[str, pa.Array]
    """Stripped text, with ``""`` for an empty cell. Numbers from Parquet or a DataFrame stay numbers."""
    rows: pd.Index
    """What messages call each row."""
    source: str
    notes: tuple[str, ...] = ()
    """A sentence for each thing that was dropped or assumed."""
    unnamed: tuple[str, ...] = ()
    """Columns without a header, which are called ``column_1`` and so on, by their place."""
    twins: dict[str, str] = field(default_factory=dict)
    """For a column that repeats an earlier name: its own, such as ``x (2)``, and that name."""

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str) -> "Table":
        """A DataFrame's columns and the named levels of its index. Rows count from 1."""
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
        arrays = [as_array(pd.Series(frame.index.get_level_values(name))) for name in levels]
        arrays += [as_array(column) for _, column in frame.items()]
        names, twins = distinct_names([*map(str, levels), *names])
        return cls(dict(zip(names, arrays, strict=True)), pd.RangeIndex(1, len(frame) + 1), source, twins=twins)

    def text(self, name: str) -> pd.Series:
        """One column as text, indexed by row."""
        cells = self.columns[name]
        if pa.types.is_floating(cells.type):  # Arrow would write a long id with an exponent
            return pd.Series(np.asarray(cells), self.rows, name=name).astype(str).fillna("")
        return pd.Series(pd.array(cells.cast(TEXT).fill_null(""), dtype=str), self.rows, name=name)

    def frame(self) -> pd.DataFrame:
        """Floats stay, and the rest is text."""
        typed = {
            name: cells.cast(TEXT).fill_null("") if pa.types.is_integer(cells.type) else cells
            for name, cells in self.columns.items()
        }
        return pa.table(typed).to_pandas().set_axis(self.rows)

    def fault(self, names: Sequence[str], is_faulty: np.ndarray, fault: str, remedy: str) -> str:
        """One message for all the cells of a mask (``names`` x rows). The first of them fills ``{}`` in ``fault``."""
        columns, rows = np.nonzero(is_faulty)
        name, others = names[columns[0]], ""
        if len(rows) > 1:
            affected = some([names[place] for place in np.unique(columns[1:])])
            others = f" Likewise {len(rows) - 1:,} more {'cell' if len(rows) == 2 else 'cells'}, in {affected}."
        cell = f"'{self.text(name).iloc[rows[0]]}' in column '{name}'"
        return f"{self.source}, row {self.rows[rows[0]]}: {fault.format(cell)}.{others} {remedy}"

    def noting(self, *notes: str) -> "Table":
        """With these notes added."""
        return replace(self, notes=(*self.notes, *notes))

    def without(self, names: Iterable[str]) -> "Table":
        """Without these columns."""
        dropped = set(names)
        return replace(self, columns={name: cells for name, cells in self.columns.items() if name not in dropped})

    def with_text(self, name: str, cells: pd.Series) -> "Table":
        """With a column replaced or added."""
        return replace(self, columns=self.columns | {name: as_array(cells)})

    def leave_out(self, dropped: np.ndarray, reason: str | None) -> "Table":
        """Without the rows of a mask. A note names them, unless there is no ``reason`` because nothing is lost."""
        if not dropped.any():
            return self
        kept = pa.table(self.columns).filter(~dropped)
        columns = {name: cells.combine_chunks() for name, cells in zip(self.columns, kept.columns, strict=True)}
        notes = [f"Left out {rows_named(self.rows[dropped])}: {reason}."] if reason else []
        return replace(self, columns=columns, rows=self.rows[~dropped]).noting(*notes)


def distinct_names(names: list[str]) -> tuple[list[str], dict[str, str]]:
    """The names with a second ``x`` as ``x (2)``, and the original of each that changed."""
    taken = set(names)
    if len(taken) == len(names):
        return names, {}
    seen: Counter[str] = Counter()
    distinct, twins = [], {}
    for name in names:
        seen[name] += 1
        numbered = name
        while seen[name] > 1 and numbered in taken:
            numbered = f"{name} ({seen[name]})"
            seen[name] += numbered in taken
        if numbered != name:
            taken.add(numbered)
            twins[numbered] = name
        distinct.append(numbered)
    return distinct, twins
