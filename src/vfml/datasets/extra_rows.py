"""Rows that are no recording: totals, remarks, and the rows in which REDCap keeps what does not repeat."""

import numpy as np
import pandas as pd
import pyarrow as pa

from vfml.datasets.cells import MISSING, is_missing, matches, read_numbers, some
from vfml.datasets.named_cells import Table, find_column

_LONG_WORDS = "totals?|sum|means?|average|median|overall|summary|mittelwert|summe|gesamt|durchschnitt|moyenne|promedio"
_SHORT_WORDS = (
    r"avg|m|media|sd|s\.d\.|std|stdev|(std|st|standard)\.? ?(dev|deviation|error)|sem?|var|variance|range|iqr"
    r"|min|max|minimum|maximum|n|count|all|p[ -]?value|[257][05]%"
)
_SUMMARY = rf"(.*[ _])?({_LONG_WORDS})([ _:.(±/].*)?|({_SHORT_WORDS})([ :.(]\D*)?"
_MOST_SUMMARIES = 500  # more such rows are ids, and each costs a pass over the table
_MOST_CHECKED_COLUMNS = 50
_ROUNDING = 0.03  # in SDs: how far a printed mean may be from the true one. A real row is this near in 1 of 40 columns.
_STATISTICS = ("mean", "sum", "std", "median", "min", "max", "count")


def without_totals(table: Table, roles: dict[str, str], *, lists_files: bool) -> Table:
    """Without remarks and rows that sum others up. ``roles`` gives the column of ``subject``, ``label`` and ``path``.

    A row called ``Mean`` is a person if it has a file, or a label that others have and values that sum nothing up.
    """
    table = table.leave_out(_remarks(table, roles), "text with no other cell beside it")
    subjects = table.text(roles["subject"])
    is_worded = _is_summary_word(subjects)
    is_nameless = (subjects == "").to_numpy()
    most = min(_MOST_SUMMARIES, len(subjects) / 2)
    if np.count_nonzero(is_worded | is_nameless) > most:  # as under merged cells
        is_nameless = np.zeros_like(is_nameless)
    if not 0 < np.count_nonzero(is_worded | is_nameless) <= most:
        return table
    for name in (next(iter(table.columns)), roles.get("label", roles["subject"])):
        is_worded = is_worded | (is_nameless & _is_summary_word(table.text(name)))
    is_doubtful = is_worded | is_nameless
    if lists_files:
        paths = table.text(roles["path"])
        is_summary = is_worded & (paths.str.fullmatch(r"[\d.,]*").to_numpy() | _is_summary_word(paths))
    else:
        labels = table.text(roles["label"]).str.casefold() if "label" in roles else pd.Series("", table.rows)
        has_label = labels.isin(set(labels[~is_doubtful]) - MISSING).to_numpy() | ("label" not in roles)
        # Means of each class say so, even when rows were edited since: "Mean PD", or "Mean" under each label.
        ids = subjects.str.casefold()
        is_of_class = np.zeros(len(ids), bool)
        for place in np.flatnonzero(is_worded & ids.str.fullmatch(rf"\D*({_LONG_WORDS})\D*")):
            names_label = labels.iloc[place] in ids.iloc[place].replace("_", " ").split()
            is_of_class[place] = names_label or labels[ids == ids.iloc[place]].nunique() > 1
        is_summary = is_of_class | (is_worded & ~has_label) | _sums_up(table, roles, labels.to_numpy(), is_doubtful)
    names = subjects[is_summary & ~is_nameless].unique()
    table = table.leave_out(is_summary, f"a summary of other rows ({some(names)})" if len(names) else "a summary")
    kept = subjects[is_worded & ~is_summary & subjects.str.fullmatch(f"(?i).*({_LONG_WORDS}).*")].unique()
    return table.noting(f"{some(kept)} is read as a subject, since it sums up no other rows.") if len(kept) else table


def _is_summary_word(cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return matches(pa.array(distinct), _SUMMARY)[codes]


def _remarks(table: Table, roles: dict[str, str]) -> np.ndarray:
    """Footnotes and comments: a row whose only cell has several words or starts with a sign, and names no file."""
    first = table.text(next(iter(table.columns)))
    is_remark = np.zeros(len(first), bool)
    others = [name for name in table.columns if name != first.name]
    if len(others) < 2:
        return is_remark
    places = np.flatnonzero(table.text(roles.get("label", others[-1])) == "")
    cells = first.iloc[places]
    places = places[cells.str.contains(r"^[#*(%†]|\S \S") & ~cells.str.contains(r"\.\w{2,7}$")]
    if not len(places):
        return is_remark
    for name in others:
        places = places[table.text(name).iloc[places] == ""]
    is_remark[places] = True
    return is_remark


def _sums_up(table: Table, roles: dict[str, str], labels: np.ndarray, is_doubtful: np.ndarray) -> np.ndarray:
    """Which doubtful rows hold one statistic of all other rows, of those with their label, or of those just above."""
    names = [name for name in table.columns if name not in roles.values()][:_MOST_CHECKED_COLUMNS]
    sums_up = np.zeros(len(labels), bool)
    if not names:
        return sums_up
    values = pd.DataFrame(read_numbers([table.columns[name] for name in names]).values.T)
    ordinary = values[~is_doubtful]
    spread = ordinary.std().where(lambda sd: sd > 0)
    blocks = np.cumsum(~is_doubtful & np.r_[False, is_doubtful[:-1]])  # ordinary rows, and the doubtful ones below them
    for groups in (np.zeros(len(labels)), labels, blocks):
        grouped = ordinary.groupby(groups[~is_doubtful])
        is_of_several = grouped.size().reindex(groups[is_doubtful]).to_numpy() > 1
        for statistic in _STATISTICS:
            expected = grouped.agg(statistic).reindex(groups[is_doubtful]).to_numpy(float)
            distance = (np.abs(values[is_doubtful] - expected) / spread).to_numpy()  # doubtful rows x columns
            compared, near = (~np.isnan(distance)).sum(axis=1), (distance < _ROUNDING).sum(axis=1)
            is_exact = (distance < 1e-4).any(axis=1) & (statistic in ("mean", "sum", "std"))
            sums_up[is_doubtful] |= is_of_several & (near >= 0.75 * compared) & ((near > 2) | is_exact)
    return sums_up


def redcap_column(table: Table, part: str) -> str | None:
    """REDCap's ``event_name``, ``repeat_instrument`` or ``repeat_instance``, in a raw export or one with labels."""
    return find_column(table.columns, f"redcap_{part}") or find_column(table.columns, part)


def is_redcap(table: Table) -> bool:
    """Whether this is REDCap's export of a project with repeating forms or several events."""
    has_events = "redcap_event_name" in table.columns or {"Event Name", "Complete?"} <= table.columns.keys()
    return has_events or redcap_column(table, "repeat_instrument") is not None


def merge_redcap_rows(table: Table) -> Table:
    """REDCap gives a record one row for its single forms, and one more each time that a repeating form is filled in.

    Here the cells of the first go into each of the others.
    """
    instrument, event = redcap_column(table, "repeat_instrument"), redcap_column(table, "event_name")
    if instrument is None:
        return table
    names = list(table.columns)
    record = names[names.index(event or instrument) - 1]  # REDCap's own columns follow the record's id
    cells = pd.DataFrame({name: table.text(name) for name in names})
    is_empty = pd.DataFrame({name: is_missing(pa.array(cells[name])) for name in names}, table.rows)
    keys = pd.MultiIndex.from_frame(cells[[record, event] if event else [record]])
    is_single = is_empty[instrument].to_numpy()
    is_base = is_single & keys.isin(keys[~is_single]) & ~keys.isin(keys[is_single][keys[is_single].duplicated()])
    if not is_base.any():
        return table
    base_cells = cells[is_base].set_axis(keys[is_base]).reindex(keys).set_axis(table.rows)
    merged = cells.mask(is_empty & base_cells.notna(), base_cells)
    for name in names:
        table = table.with_text(name, merged[name])
    forms = some(cells.loc[~is_single, instrument].unique())
    note = f"Each REDCap record's first row is merged into its rows of the repeating form {forms}."
    return table.leave_out(is_base, None).noting(note)
