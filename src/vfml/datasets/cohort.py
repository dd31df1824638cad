"""A cohort: one validated row per recording. It loads no signal."""

import html
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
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

_MOST_CLASSES_SHOWN = 5
_MOST_PATH_HINTS = 20  # each one lists a folder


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


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Validated recordings, one row each. Build one with ``make_cohort`` or a reader.

    Attributes
    ----------
    recordings : pandas.DataFrame
        ``subject``, ``label`` and the rest, indexed by recording id, in an order that does not depend on the input's.
    name : str
        What reports call it.
    classes : tuple of str
        With two classes, the positive one is last. Empty for a cohort without labels.
    simulated : bool
        Whether every result must be marked as simulated.
    table : pandas.DataFrame or None
        Ready features, with the same index as ``recordings``.
    folder : pathlib.Path or None
        What relative paths in extra columns are relative to.
    keep : tuple of str
        Suspect columns that the user vouches for.
    left_out : mapping of str to str
        Table columns that are not features, each with its reason.
    table_key : str or None
        Stands for a table's content, whichever of its columns are ignored.
    dropped : pandas.DataFrame
        The recordings that the reader left out, by id, with subject, label and reason.

    Examples
    --------
    >>> import vfml
    >>> vfml.read_features(vfml.simulated_table(cases=3, controls=5))
    <Cohort 'table': 32 recordings, 8 subjects (5 'control', 3 'patient'), 8 features, simulated>
    """

    recordings: pd.DataFrame
    name: str
    classes: tuple[str, ...] = ()
    simulated: bool = False
    table: pd.DataFrame | None = None
    folder: Path | None = None
    keep: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    table_key: str | None = None
    dropped: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["subject", "label", "reason"]))

    def __repr__(self) -> str:
        summary = f"{len(self.recordings)} recordings"
        if self.has("subject"):
            summary += f", {self.recordings['subject'].nunique()} subjects"
        if 0 < len(self.classes) <= _MOST_CLASSES_SHOWN:
            sizes = self.recordings.groupby("label")["subject"].nunique()
            summary += " (" + ", ".join(f"{sizes.get(label, 0)} {label!r}" for label in self.classes) + ")"
        if self.table is not None:
            summary += f", {self.table.shape[1]} features"
        if self.simulated:
            summary += ", simulated"
        return f"<Cohort {self.name!r}: {summary}>"

    def _repr_html_(self) -> str:
        rows = self.recordings.drop(columns=["origin", "source"], errors="ignore")
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{rows.to_html(max_rows=10, max_cols=12, escape=True)}"

    def has(self, column: str) -> bool:
        """Tell whether any recording has a value in a column.

        Parameters
        ----------
        column
            A column of ``recordings``, such as ``age``.

        Returns
        -------
        bool

        Examples
        --------
        >>> import vfml
        >>> vfml.read_features(vfml.simulated_table(paired=True)).has("pair")
        True
        """
        return column in self.recordings and bool(self.recordings[column].notna().any())

    def rows(self) -> list[Recording]:
        """List the recordings as plain data, without their labels.

        Returns
        -------
        list of Recording
            In the cohort's order.

        Examples
        --------
        >>> import vfml
        >>> vfml.read_features(vfml.simulated_table()).rows()[0].subject
        's0'
        """
        attributes = {attribute.name for attribute in fields(Recording)} - {"id", "extra", "folder"}
        recordings = []
        for id_, row in self.recordings.drop(columns="label", errors="ignore").to_dict("index").items():
            given = {key: value for key, value in row.items() if value is not None and value == value and value != ""}
            known = {key: given.pop(key) for key in attributes & given.keys()}
            if "channel" in known:
                known["channel"] = int(known["channel"])
            recordings.append(Recording(id=id_, folder=self.folder, extra=given, **known))
        return recordings

    def subset(self, ids: Iterable[str] | Iterable[bool]) -> "Cohort":
        """Keep some of the recordings.

        Parameters
        ----------
        ids
            Recording ids, or one boolean for each row of ``recordings``. A boolean Series is matched by its index.

        Returns
        -------
        Cohort
            Those recordings, in the cohort's order.

        Examples
        --------
        >>> import vfml
        >>> cohort = vfml.read_features(vfml.simulated_table())
        >>> cohort.subset(cohort.recordings["subject"] != "s0").recordings["subject"].nunique()
        19
        """
        known = self.recordings.index
        chosen = pd.Series(ids if isinstance(ids, str | pd.Series | pd.Index) else list(ids))
        if pd.api.types.is_bool_dtype(chosen):
            if len(chosen) != len(known):
                raise InputError(f"The mask has {len(chosen)} values, and '{self.name}' has {len(known)} recordings.")
            if isinstance(ids, pd.Series) and not ids.index.isin(known).all():
                raise InputError("The mask is not indexed by recording id. Make it from cohort.recordings.")
            chosen = (chosen.index if isinstance(ids, pd.Series) else known)[chosen.to_numpy(bool, na_value=False)]
        kept = known.isin(chosen)
        if kept.sum() < chosen.nunique(dropna=False):
            unknown = next(id_ for id_ in chosen if id_ not in known)
            raise InputError(f"'{self.name}' has no recording {unknown!r}. Ids are the index of cohort.recordings.")
        return replace(self, recordings=self.recordings[kept], table=None if self.table is None else self.table[kept])

    def relabel(self, labels: pd.Series, positive: str | None = None) -> "Cohort":
        """Give recordings other labels.

        Parameters
        ----------
        labels
            Text, indexed by recording id. Recordings that it lacks are left out.
        positive
            The positive class. With more than two labels, it is set against the rest.

        Returns
        -------
        Cohort

        Examples
        --------
        >>> import vfml
        >>> cohort = vfml.read_features(vfml.simulated_table())
        >>> cohort.relabel(cohort.recordings["label"].replace("patient", "nodules")).classes
        ('control', 'nodules')
        """
        part = self.subset(labels.index)
        labels, classes = _classes(labels.reindex(part.recordings.index), positive, self.name)
        return replace(part, recordings=part.recordings.assign(label=labels), classes=classes)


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

    Parameters
    ----------
    frame
        One row for each recording: ``subject``, ``label`` and any other standard columns. Unless ``table`` is given,
        it also has ``path``, or ``source`` and ``id`` (see ``Recording``). Messages give its index as the row.
    name
        What reports call the cohort.
    positive
        The positive class. With more than two labels, it is set against the rest.
    simulated
        Whether every result must be marked as simulated.
    labelled
        Whether ``label`` is needed.
    folder
        What paths are relative to; the working folder by default.
    table
        Ready features, with the index of ``frame``.
    keep
        Suspect columns that the caller vouches for. ``"subject"`` accepts ids that look like numbered recordings.
    source
        The file that messages name; ``name`` by default.
    faults
        Faults that the caller has already found, to be raised with the others.

    Returns
    -------
    Cohort

    Examples
    --------
    >>> import vfml
    >>> rows = vfml.simulated_table()
    >>> make_cohort(rows[["subject", "label"]], name="demo", table=rows[["x0", "x1"]], simulated=True).classes
    ('control', 'patient')
    """
    source = source or name
    faults = list(faults)
    rows = frame.copy()
    for column in rows.columns.intersection(columns.TEXT):
        rows[column] = columns.clean_text(rows[column])
    if "sex" in rows:
        rows["sex"], wrong = columns.clean_sex(rows["sex"], source)
        faults += wrong
    for column in rows.columns.intersection(list(columns.NUMBERS)):
        rows[column], wrong = columns.clean_number(rows[column], source)
        faults += wrong
    if "simulated" in rows:
        simulated |= bool(columns.clean_text(rows.pop("simulated")).str.casefold().isin(["true", "1", "yes"]).any())
    for column in ["subject", "label"] if labelled else ["subject"]:
        empty = rows.index[rows[column].isna()]
        faults += [f"{source}, row {row}: the {column} is empty. Fill it in or remove the row." for row in empty]
    if table is not None:
        rows["id"] = row_digests(table)  # by content, so that shuffling the rows of a table changes nothing
    else:
        rows["origin"] = [f"{source}, row {row}" for row in rows.index]
        if "path" in rows:
            rows, wrong = _locate(rows, (folder or Path()).absolute())
            faults += wrong
    faults += identity_faults(rows, source, check_numbering="subject" not in keep)

    classes: tuple[str, ...] = ()
    if labelled and rows["label"].notna().any():
        try:
            rows["label"], classes = _classes(rows["label"], positive, source)
        except InputError as error:
            faults += error.faults
    rows = _in_order(rows, by_content=table is not None)
    ids = pd.Index(rows.pop("id"), name="recording")
    if table is not None:
        ids = pd.Index([f"row{number}" for number in range(len(rows))], name="recording")
        table = table.loc[rows.index].set_axis(ids)
    cohort = Cohort(rows.set_axis(ids), name, classes, simulated, table, folder, tuple(keep))
    if faults or not len(rows):
        failure = CohortError(*faults or [f"{source} lists no recordings. Check the path and any filters."])
        failure.usable = cohort
        raise failure
    return cohort


def _locate(rows: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """Rows whose file exists and is listed once, with absolute paths and an id."""
    faults, paths, ids = [], {}, {}
    seen: dict[tuple[Path, str], object] = {}
    channels = rows.get("channel", pd.Series(np.nan, rows.index))
    listed = zip(rows.index, rows["path"].fillna(""), channels, rows["origin"], strict=True)
    for row, written, channel, origin in listed:
        text = str(written).strip().replace("\\", "/")
        path = folder / Path(text).expanduser()
        if not text.isascii() and not path.exists():  # macOS writes an accent as a character of its own
            spellings = (folder / unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
            path = next((other for other in spellings if other.exists()), path)
        if not text:
            faults.append(f"{origin}: the path is empty. Fill it in or remove the row.")
            continue
        if not path.exists():
            neighbours = path.parent.glob("*") if len(faults) < _MOST_PATH_HINTS else []
            near = suggest(path.name, (file.name for file in neighbours))
            hint = near if near.startswith("Did") else f"Paths are relative to {folder}."
            faults.append(f"{origin}: '{written}' does not exist. {hint} Correct the path or remove the row.")
            continue
        signal = path.resolve(), str(channel)
        if signal in seen:
            faults.append(f"{origin}: '{written}' is already listed in row {seen[signal]}. Remove one of the two rows.")
            continue
        seen[signal], paths[row] = row, path
        short = path.relative_to(folder) if path.is_relative_to(folder) else path
        ids[row] = short.as_posix() + (f"#{channel:g}" if channel > 0 else "")
    located = rows.loc[list(paths)].assign(path=pd.Series(paths, dtype=object))
    return located if "id" in rows else located.assign(id=pd.Series(ids, dtype=str)), faults


def _in_order(rows: pd.DataFrame, *, by_content: bool) -> pd.DataFrame:
    """Sorted as people count, so that S2 precedes S10 with or without leading zeros.

    Sessions play no part, since they are often dates, whose spelling must not change the result.
    """

    def rank(column: str) -> np.ndarray:
        codes, values = pd.factorize(rows[column].fillna(""))
        return np.argsort(index_natsorted(values.tolist(), key=str.casefold))[codes]

    keys = [rank("subject")]
    if by_content and "label" in rows:
        keys.append(rank("label"))
    keys.append(np.array(rows["id"].tolist()) if by_content else rank("id"))
    return rows.iloc[np.lexsort(keys[::-1])]  # lexsort takes its main key last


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
