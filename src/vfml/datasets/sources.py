"""What the Python API takes for a cohort: one that is already read, a table, or recordings on their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from natsort import index_natsorted

from vfml.datasets.cohort import Cohort, CohortError
from vfml.datasets.folders import files_in
from vfml.datasets.manifest import read_features, read_manifest
from vfml.datasets.roles import NO_FILE
from vfml.datasets.tables import find_column, open_table
from vfml.errors import InputError

CohortLike: TypeAlias = Cohort | pd.DataFrame | Path | str


def as_cohort(source: CohortLike) -> Cohort:
    """A table with the standard column names is a manifest if it has the column ``path``, and else ready features."""
    if isinstance(source, Cohort):
        return source
    table = source if isinstance(source, pd.DataFrame) else open_table(source, expect=["subject", "label", "path"])
    return read_manifest(source) if find_column(table.columns, "path") else read_features(source)


def with_absent_files(read: Callable[..., Cohort], skip_missing: Sequence[str] = ()) -> Cohort:
    """The cohort that ``read`` makes of a manifest, with the rows whose file does not exist.

    Measuring then finds each of them faulty, and goes on. ``read`` takes ``skip_missing`` as ``read_manifest`` does.
    """
    try:
        return read()
    except CohortError as error:
        try:
            cohort = read(skip_missing=[*skip_missing, "path"])
        except InputError:
            raise error from None  # it has other faults, or no file at all
    is_absent = cohort.dropped["reason"] == NO_FILE
    absent = cohort.dropped.loc[is_absent & ~cohort.dropped.index.duplicated(), ["subject"]]
    absent = absent.assign(path=[(cohort.folder or Path()) / name for name in absent.index], origin="")
    recordings = pd.concat([cohort.recordings, absent]).rename_axis("recording")
    recordings = recordings.iloc[index_natsorted(recordings["subject"], key=str.casefold)]  # a cohort's order
    return replace(cohort, recordings=recordings, dropped=cohort.dropped[~is_absent])


def cohort_of_files(target: Path, suffixes: Sequence[str]) -> Cohort:
    """A cohort without subjects or labels: one file, or the files below a folder that ``suffixes`` ask for."""
    paths, skipped = files_in(target, suffixes)
    index = pd.Index([str(path) for path in paths], name="recording")
    recordings = pd.DataFrame({"path": [path.absolute() for path in paths], "subject": None, "origin": ""}, index)
    dropped = pd.DataFrame({"subject": None, "label": None, "reason": pd.Series(skipped, dtype=str)})
    return Cohort(recordings, target.stem, dropped=dropped)
