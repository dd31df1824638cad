"""What the Python API takes for a cohort: one that is already read, a table, or recordings on their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from natsort import natsorted

from vfml.datasets.cohort import Cohort
from vfml.datasets.manifest import read_features, read_manifest
from vfml.datasets.tables import find_column, open_table
from vfml.errors import InputError

CohortLike: TypeAlias = Cohort | pd.DataFrame | Path | str


def as_cohort(source: CohortLike) -> Cohort:
    """A table with the standard column names is a manifest if it has the column ``path``, and else ready features."""
    if isinstance(source, Cohort):
        return source
    table = source if isinstance(source, pd.DataFrame) else open_table(source, expect=["subject", "label", "path"])
    return read_manifest(source) if find_column(table.columns, "path") else read_features(source)


def cohort_of_files(target: Path, suffixes: Sequence[str]) -> Cohort:
    """A cohort without subjects or labels: one file, or the files below a folder that end in one of ``suffixes``."""
    if not target.exists():
        raise InputError(f"{target} does not exist. Check input=; it is relative to {Path.cwd()}.")
    below = (path for path in target.rglob("*") if path.suffix.lower() in suffixes and not path.name.startswith("."))
    # A feature set that lists "/" takes a folder with none of its files, such as an image sequence, as one recording.
    paths = natsorted(below) if target.is_dir() else [target]
    if not paths and "/" in suffixes:
        paths = [target]
    if not paths:
        raise InputError(f"{target} holds no {', '.join(suffixes)} files. Point input= at a recording or their folder.")
    index = pd.Index([str(path) for path in paths], name="recording")
    return Cohort(
        pd.DataFrame({"path": [path.absolute() for path in paths], "subject": None, "origin": ""}, index), target.stem
    )
