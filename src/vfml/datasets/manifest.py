"""Cohorts from a user's own table: a manifest of files, or ready features."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets import columns
from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.columns import as_list
from vfml.datasets.tables import as_cells, find_column, header_key, no_column, read_table, to_numbers
from vfml.errors import InputError
from vfml.store.keys import digest, row_digests
from vfml.store.settings import remembered

_NEARLY_A_NUMBER = r"[(<>~+-]? ?\d[\d.,]* ?([)%-]|[A-Za-z]{1,4})?"  # (1.5), 1.5-, 12%, 3 Hz
_IDENTIFIER = r"(.*_)?(id|idx|uid)|index|row|name|file(_?name)?|recording|unnamed:_0|visit|take|fold|date"


class NoLabels(InputError):
    """The table lacks the label column, which only a study needs."""


@remembered
def read_manifest(
    path: Path | str | pd.DataFrame,
    *,
    subject: str = "subject",
    subject_pattern: str | None = None,
    label: str | None = "label",
    positive: str | None = None,
    pair: str | None = None,
    ignore: Sequence[str] | str = (),
    keep: Sequence[str] | str = (),
) -> Cohort:
    """Read a table with one row for each file.

    Parameters
    ----------
    path
        Delimited text, a workbook, Parquet or a DataFrame, with the columns ``path``, ``subject`` and ``label``.
        Files are relative to the table or, for a DataFrame, to the working folder.
    subject, label, pair
        Other names for those columns. ``label=None`` accepts a table without labels.
    subject_pattern
        A regular expression whose first group takes the subject from its column or, if there is none, from the
        file's name.
    positive
        The positive class. With more than two labels, it is set against the rest.
    ignore
        Columns to leave out.
    keep
        Suspect columns that you vouch for.

    Returns
    -------
    Cohort

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     files = [Path(folder, name) for name in ("ann_1.wav", "ann_2.wav", "bo_1.wav")]
    ...     for file in files:
    ...         file.touch()
    ...     read_manifest(pd.DataFrame({"path": files, "label": ["PD", "PD", "HC"]}), subject_pattern="(.*)_")
    <Cohort 'table': 3 recordings, 2 subjects (1 'HC', 1 'PD')>
    """
    table, source, name = _open(path, expect=["path", subject, label or "label"])
    if find_column(table, "path") is None:
        raise InputError(
            f"{source} has no column 'path'. Name the files in one, or use dataset=table for ready features."
        )
    rows, faults = _standardise(table, source, subject, subject_pattern, label, pair, ignore)
    rows = rows.drop(columns=["id", "source", "origin"], errors="ignore").rename(columns=header_key)
    return make_cohort(
        rows.loc[:, ~rows.columns.duplicated()],
        name=name,
        positive=positive,
        labelled=label is not None,
        folder=Path.cwd() if isinstance(path, pd.DataFrame) else Path(path).absolute().parent,
        keep=_vouched(keep, subject),
        source=source,
        faults=faults,
    )


@remembered
def read_features(
    path: Path | str | pd.DataFrame,
    *,
    subject: str = "subject",
    subject_pattern: str | None = None,
    label: str | None = "label",
    positive: str | None = None,
    pair: str | None = None,
    ignore: Sequence[str] | str = (),
    keep: Sequence[str] | str = (),
) -> Cohort:
    """Read a table of ready features, with any number of rows for each subject.

    Every numeric column is a feature, except ids and the standard ones (``age``, ``sex``, ``device``, ...).

    Parameters
    ----------
    path
        Delimited text, a workbook, Parquet or a DataFrame, with the columns ``subject`` and ``label``.
    subject, label, pair
        Other names for those columns. ``label=None`` accepts a table without labels.
    subject_pattern
        A regular expression whose first group takes the subject from its column.
    positive
        The positive class. With more than two labels, it is set against the rest.
    ignore
        Columns to leave out.
    keep
        Suspect columns that you vouch for, such as a measure that is named like an id.

    Returns
    -------
    Cohort
        With the features in its ``table``.

    Examples
    --------
    >>> import vfml
    >>> read_features(vfml.simulated_table(columns=3), ignore="x1").table.columns.tolist()
    ['x0', 'x2']
    """
    table, source, name = _open(path, expect=[subject, label or "label"])
    rows, faults = _standardise(table, source, subject, subject_pattern, label, pair, ignore)
    kept = _vouched(keep, subject)
    features, left_out = {}, {}
    for column, cells in rows.items():
        if column in columns.KNOWN:
            continue
        if re.fullmatch(_IDENTIFIER, header_key(column)) and find_column(kept, column) is None:
            left_out[column] = "an identifier"
            continue
        numbers, wrong = to_numbers(cells, source)
        count = int(np.count_nonzero(~np.isnan(numbers.to_numpy())))
        mostly_text = len(wrong) > max(1, count)
        if mostly_text and cells.str.fullmatch(_NEARLY_A_NUMBER).mean() > 0.5:
            faults.append(f"{wrong[0]} If the column is no feature, leave it out with dataset.ignore='{column}'.")
        elif mostly_text or (not wrong and not count):
            left_out[column] = "text" if wrong else "empty"
        else:
            features[column] = numbers.to_numpy()
            faults += wrong[:5]
    if not features:
        faults.append(f"{source} has no numeric column to use as a feature. For a list of files use dataset=manifest.")
    cohort = make_cohort(
        rows[[column for column in rows if column in columns.KNOWN or left_out.get(column) == "text"]]
        .rename(columns=header_key)
        .drop(columns=["source", "origin"], errors="ignore"),
        name=name,
        positive=positive,
        labelled=label is not None,
        table=pd.DataFrame(features, rows.index),
        keep=kept,
        source=source,
        faults=faults,
    )
    ignored = (to_numbers(table[find_column(table, name)], source)[0] for name in as_list(ignore))
    everything = features | {numbers.name: numbers.to_numpy() for numbers in ignored if numbers.notna().any()}
    rows_seen = row_digests(np.column_stack([everything[name] for name in sorted(everything, key=header_key)]))
    return replace(cohort, left_out=left_out, table_key=digest(sorted(rows_seen)))


def _open(path: Path | str | pd.DataFrame, expect: list[str]) -> tuple[pd.DataFrame, str, str]:
    """The cells, what messages call them, and the cohort's name."""
    if isinstance(path, pd.DataFrame):
        return as_cells(path), "The DataFrame", "table"
    return read_table(path, expect=expect), str(path), Path(path).stem


def _vouched(keep: Sequence[str] | str, subject: str) -> list[str]:
    return ["subject" if header_key(name) == header_key(subject) else name for name in as_list(keep)]


def _standardise(
    table: pd.DataFrame,
    source: object,
    subject: str,
    pattern: str | None,
    label: str | None,
    pair: str | None,
    ignore: Sequence[str] | str,
) -> tuple[pd.DataFrame, list[str]]:
    """The table with its standard columns under their standard names, and the faults of its rows."""
    ignored = {name: find_column(table, name) for name in as_list(ignore)}
    absent = [no_column(source, name, table, "dataset.ignore") for name, column in ignored.items() if not column]
    table = table.drop(columns=list(filter(None, ignored.values())))
    by_key = {header_key(column): column for column in reversed(table.columns.tolist())}
    chosen = {role: by_key.get(role) for role in columns.KNOWN}
    for role, alias in columns.ALIASES.items():
        chosen[role] = chosen[role] or next((by_key[key] for key in by_key if re.fullmatch(alias, key)), None)
    named = {
        role: str(name) for role, name in [("subject", subject), ("label", label), ("pair", pair)] if name is not None
    }
    chosen |= {role: find_column(table, name) for role, name in named.items()}
    if pattern and not chosen["subject"] and subject == "subject":
        chosen["subject"] = chosen["path"] or find_column(table, "name")
    absent += [no_column(source, name, table, f"dataset.{role}") for role, name in named.items() if not chosen[role]]
    if absent:
        raise (InputError if chosen["label"] or label != "label" else NoLabels)(*absent)
    standard = pd.DataFrame({name: table[column] for name, column in chosen.items() if column})
    rest = [column for column in table if column not in chosen.values() and header_key(column) not in columns.KNOWN]
    faults: list[str] = []
    if pattern:
        standard["subject"], faults = _apply_pattern(standard["subject"], pattern, source)
    return pd.concat([standard, table[rest]], axis=1), faults


def _apply_pattern(names: pd.Series, pattern: str, source: object) -> tuple[pd.Series, list[str]]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"dataset.subject_pattern '{pattern}' is not a regular expression ({error}).") from None
    subjects, faults = {}, []
    for row, name in names.astype(str).str.replace("\\", "/").items():
        match = expression.search(name.rpartition("/")[2]) or expression.search(name)
        subjects[row] = match[min(1, expression.groups)] if match else name
        if not match:
            faults.append(f"{source}, row {row}: '{name}' does not match dataset.subject_pattern. Correct either.")
    return pd.Series(subjects, dtype=str), faults
