"""A cohort: one validated row per recording. It loads no signal."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import index_natsorted, natsorted

from vfml.datasets import columns
from vfml.datasets.identity import identity_faults
from vfml.errors import InputError, suggest
from vfml.store.keys import row_digests


@dataclass(frozen=True)
class Recording:
    """One row of a cohort as plain data. What the row does not give is ``None``."""

    id: str
    path: Path | None = None
    subject: str | None = None
    session: str | None = None
    sex: str | None = None
    channel: int | None = None
    fps: float | None = None
    spl_slope: float | None = None
    spl_offset_db: float | None = None
    source: Any = None
    """In place of a file: a frozen dataclass of plain values that renders the signal. Its fields key the cache."""
    folder: Path | None = None
    """What relative paths in ``extra`` are relative to."""
    origin: str = ""
    """The table and row that named this recording, for messages."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The row's other non-empty columns. The label is not among them: a measure must not see it."""

    @classmethod
    def of(cls, path: Path | str, **known: Any) -> "Recording":
        """A file on its own, outside any cohort."""
        return cls(id=str(path), path=Path(path), **known)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Build one with ``make_cohort`` or a reader, which validate it."""

    recordings: pd.DataFrame
    """Indexed by recording id, in an order that does not depend on the input's: ``subject``, ``label`` and the rest."""
    name: str
    classes: tuple[str, ...] = ()
    """With two classes, the positive one is last. Empty for a cohort without labels."""
    simulated: bool = False
    table: pd.DataFrame | None = None
    """Ready features, with the same index as ``recordings``."""
    folder: Path | None = None
    """What relative paths in extra columns are relative to."""
    keep: tuple[str, ...] = ()
    """Suspect columns that the user vouches for."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Table columns that are not features, each with its reason."""

    table_key: str | None = None
    """Stands for a table's content, whichever of its columns are ignored."""

    def has(self, column: str) -> bool:
        return column in self.recordings and bool(self.recordings[column].notna().any())

    def rows(self) -> list[Recording]:
        named = {item.name for item in fields(Recording)} - {"id", "extra", "folder"}
        result = []
        for id_, row in self.recordings.drop(columns="label", errors="ignore").to_dict("index").items():
            given = {key: value for key, value in row.items() if value is not None and value == value and value != ""}
            known = {key: given.pop(key) for key in named & given.keys()}
            if "channel" in known:
                known["channel"] = int(known["channel"])
            result.append(Recording(id=id_, folder=self.folder, extra=given, **known))
        return result

    def subset(self, ids: Sequence[str] | pd.Index) -> "Cohort":
        """The recordings with these ids, in the cohort's order."""
        kept = self.recordings.index.isin(ids)
        return replace(self, recordings=self.recordings[kept], table=None if self.table is None else self.table[kept])

    def relabel(self, labels: pd.Series, positive: str | None = None) -> "Cohort":
        """The recordings in the index of ``labels``, with those labels."""
        part = self.subset(labels.index)
        new, classes = _classes(labels.reindex(part.recordings.index), positive, self.name)
        return replace(part, recordings=part.recordings.assign(label=new), classes=classes)


class CohortError(InputError):
    """A faulty cohort. ``usable`` holds the rows whose files can still be inspected, so that one message lists all."""

    usable: Cohort | None = None


def make_cohort(
    frame: pd.DataFrame,
    *,
    name: str,
    positive: str | None = None,
    simulated: bool = False,
    labelled: bool = True,
    folder: Path | None = None,
    table: pd.DataFrame | None = None,
    keep: Sequence[str] = (),
    source: object = None,
    faults: Sequence[str] = (),
) -> Cohort:
    """Validate rows with the standard column names, and raise every fault at once.

    ``frame`` has ``subject``, ``label`` (unless not ``labelled``), and either ``path`` (relative to ``folder``), or
    ``source`` and ``id``, or a feature ``table`` with the same index. Messages name ``source`` and the index as the
    row. ``faults`` are those that the caller has already found. With more than two labels, ``positive`` sets that class
    against the rest.
    """
    source = source or name
    found = list(faults)
    rows = frame.copy()
    for column in rows.columns.intersection(columns.TEXT):
        rows[column] = columns.clean_text(rows[column])
    if "sex" in rows:
        rows["sex"], wrong = columns.clean_sex(rows["sex"], source)
        found += wrong
    for column in rows.columns.intersection(list(columns.NUMBERS)):
        rows[column], wrong = columns.clean_number(rows[column], source)
        found += wrong
    if "simulated" in rows:
        simulated |= bool(columns.clean_text(rows.pop("simulated")).str.casefold().isin(["true", "1", "yes"]).any())
    for column in ["subject", "label"] if labelled else ["subject"]:
        empty = rows.index[rows[column].isna()]
        found += [f"{source}, row {row}: the {column} is empty. Fill it in or remove the row." for row in empty]
    if table is None:
        rows["origin"] = [f"{source}, row {row}" for row in rows.index]
    if "path" in rows and table is None:
        rows, wrong = _locate(rows, folder or Path())
        found += wrong
    elif table is not None:
        # By content, so that shuffling the rows of a table changes nothing.
        rows["id"] = row_digests(table)
    found += identity_faults(rows, source, check_numbering="subject" not in keep)

    classes: tuple[str, ...] = ()
    if labelled and rows["label"].notna().any():
        try:
            rows["label"], classes = _classes(rows["label"], positive, source)
        except InputError as error:
            found += error.faults
    rows = _in_order(rows, table is not None)
    ids = pd.Index(
        rows.pop("id") if table is None else [f"row{n}" for n in range(len(rows.pop("id")))], name="recording"
    )
    table = None if table is None else table.loc[rows.index].set_axis(ids)
    cohort = Cohort(rows.set_axis(ids), name, classes, simulated, table, folder, tuple(keep))
    if found or not len(rows):
        failure = CohortError(*found or [f"{source} lists no recordings. Check the path and any filters."])
        failure.usable = cohort
        raise failure
    return cohort


def _locate(rows: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """Rows whose file exists and is listed once, with absolute paths and an id."""
    faults, paths, ids = [], {}, {}
    seen: dict[tuple[Path, str], object] = {}
    channels = rows.get("channel", pd.Series(np.nan, rows.index))
    for row, written, channel, origin in zip(
        rows.index, rows["path"].fillna(""), channels, rows["origin"], strict=True
    ):
        text = str(written).strip().replace("\\", "/")
        path = (folder / Path(text).expanduser()).absolute()
        if not text.isascii() and not path.exists():  # macOS writes an accent as a character of its own
            spellings = ((folder / unicodedata.normalize(form, text)).absolute() for form in ("NFC", "NFD"))
            path = next((other for other in spellings if other.exists()), path)
        if not text:
            faults.append(f"{origin}: the path is empty. Fill it in or remove the row.")
        elif not path.exists():
            near = suggest(path.name, (item.name for item in path.parent.glob("*"))) if len(faults) < 20 else ""
            hint = near if near.startswith("Did") else f"Paths are relative to {folder.absolute()}."
            faults.append(f"{origin}: '{written}' does not exist. {hint} Correct the path or remove the row.")
        elif (key := (path.resolve(), str(channel))) in seen:
            faults.append(f"{origin}: '{written}' is already listed in row {seen[key]}. Remove one of the two rows.")
        else:
            seen[key], paths[row] = row, path
            short = path.relative_to(folder.absolute()) if path.is_relative_to(folder.absolute()) else path
            ids[row] = short.as_posix() + (f"#{channel:g}" if channel > 0 else "")
    located = rows.loc[list(paths)].assign(path=pd.Series(paths, dtype=object))
    return located if "id" in rows else located.assign(id=pd.Series(ids, dtype=str)), faults


def _in_order(rows: pd.DataFrame, of_table: bool) -> pd.DataFrame:
    """Sorted as people count, so that S2 precedes S10 with or without leading zeros.

    Sessions play no part, since they are often dates, whose spelling must not change the result.
    """

    def rank(column: str) -> np.ndarray:
        codes, values = pd.factorize(rows[column].fillna(""))
        return np.argsort(index_natsorted(values.tolist(), key=str.casefold))[codes]

    within = (
        [np.array(rows["id"].tolist()), *([rank("label")] if "label" in rows else [])] if of_table else [rank("id")]
    )
    return rows.iloc[np.lexsort([*within, rank("subject")])]


def _classes(labels: pd.Series, positive: str | None, source: object) -> tuple[pd.Series, tuple[str, ...]]:
    names = natsorted(labels.dropna().unique(), key=str.casefold)
    if len(names) < 2:
        raise InputError(f"{source}: every label is '{names[0]}'. A study needs two classes; check dataset.label.")
    if positive is None:
        if len(names) > 2:
            return labels, tuple(names)
        positive = columns.usual_positive(names)
    match = next((name for name in names if name.casefold() == str(positive).strip().casefold()), None)
    if match is None:
        raise InputError(f"{source} has no label '{positive}' (dataset.positive). {suggest(str(positive), names)}")
    others = [name for name in names if name != match]
    rest = others[0] if len(others) == 1 else f"not {match}"
    return labels.mask(labels.isin(others), rest), (rest, match)
