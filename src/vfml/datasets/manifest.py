"""Cohorts from a user's own table: a manifest of files, or ready features."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets import columns
from vfml.datasets.cohort import Cohort, make_cohort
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
    path: Path | str,
    *,
    subject: str = "subject",
    subject_pattern: str | None = None,
    label: str | None = "label",
    positive: str | None = None,
    pair: str | None = None,
    ignore: Sequence[str] | str = (),
    keep: Sequence[str] | str = (),
) -> Cohort:
    """A table with one row per file: ``path``, ``subject`` and ``label``. Paths are relative to the table.

    ``subject_pattern`` is a regular expression whose first group takes the subject from the ``subject`` column or, if
    there is none, from the file's name. ``label=None`` accepts a manifest without labels.
    """
    path = Path(path)
    table = read_table(path, expect=["path", subject, label or "label"])
    if find_column(table, "path") is None:
        raise InputError(
            f"{path} has no column 'path'. Name the files in one, or use dataset=table for ready features."
        )
    rows, faults = _standardise(table, path, subject, subject_pattern, label, pair, ignore)
    rows = rows.drop(columns=["id", "source", "origin"], errors="ignore").rename(columns=header_key)
    return make_cohort(
        rows.loc[:, ~rows.columns.duplicated()],
        name=path.stem,
        positive=positive,
        labelled=label is not None,
        folder=path.absolute().parent,
        keep=_vouched(keep, subject),
        source=path,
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
    """A file or DataFrame of ready features, any number of rows per subject.

    Every numeric column is a feature, except the standard ones (``age``, ``sex``, ``device``, ``session``, ...), those
    in ``ignore``, and ids that are not in ``keep``.
    """
    if isinstance(path, pd.DataFrame):
        table, source, name = as_cells(path), "The DataFrame", "table"
    else:
        table, source, name = read_table(path, expect=[subject, label or "label"]), str(path), Path(path).stem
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
        if len(wrong) > max(1, count) and cells.str.fullmatch(_NEARLY_A_NUMBER).mean() > 0.5:
            faults.append(f"{wrong[0]} If the column is no feature, leave it out with dataset.ignore='{column}'.")
        elif len(wrong) > max(1, count) or (not wrong and not count):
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
    ignored = (to_numbers(table[find_column(table, name)], source)[0] for name in _names(ignore))
    everything = features | {numbers.name: numbers.to_numpy() for numbers in ignored if numbers.notna().any()}
    rows_seen = row_digests(np.column_stack([everything[name] for name in sorted(everything, key=header_key)]))
    return replace(cohort, left_out=left_out, table_key=digest(sorted(rows_seen)))


def _names(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _vouched(keep: Sequence[str] | str, subject: str) -> list[str]:
    return ["subject" if header_key(name) == header_key(subject) else name for name in _names(keep)]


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
    absent = [
        no_column(source, name, table, "dataset.ignore") for name in _names(ignore) if not find_column(table, name)
    ]
    if ignore:
        table = table.drop(columns=[column for name in _names(ignore) if (column := find_column(table, name))])
    by_key = {header_key(column): column for column in reversed(table.columns.tolist())}
    chosen = {name: by_key.get(name) for name in columns.KNOWN}
    for name, alias in columns.ALIASES.items():
        chosen[name] = chosen[name] or next((item for key, item in by_key.items() if re.fullmatch(alias, key)), None)
    for role, given in {"subject": subject, "label": label, "pair": pair}.items():
        if given is not None:
            chosen[role] = find_column(table, str(given))
    if pattern and not chosen["subject"] and subject == "subject":
        chosen["subject"] = chosen["path"] or find_column(table, "name")
    for role, given in {"subject": subject, "label": label, "pair": pair}.items():
        if given is not None and not chosen[role]:
            absent.append(no_column(source, str(given), table, f"dataset.{role}"))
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
