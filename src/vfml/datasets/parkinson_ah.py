"""Telephone vowels of people with Parkinson's disease and controls (Iyer et al. 2023)."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.columns import as_list
from vfml.datasets.corpus import files_below, read_columns, with_dropped
from vfml.store.settings import remembered

_WORKBOOK = "Demographics_age_sex.xlsx"
_COLUMNS = {"Sample ID": "subject", "Label": "label", "Age": "age", "Sex": "sex"}


@remembered
def read_parkinson_ah(path: Path | str, *, positive: str = "PwPD", keep: Sequence[str] | str = ()) -> Cohort:
    """One WAV per person below ``path``, named as in the first sheet of the workbook there."""
    folder = Path(path)
    recordings = [file for file in files_below(folder) if file.suffix.lower() == ".wav"]
    files = {file.stem: file for file in recordings}
    rows = read_columns(folder / _WORKBOOK, _COLUMNS)
    rows["path"] = [files.get(name, f"{name}.wav") for name in rows["subject"]]
    cohort = make_cohort(
        rows,
        name="parkinson_ah",
        positive=positive,
        folder=folder,
        keep=["subject", *as_list(keep)],
        source=folder / _WORKBOOK,
    )
    used = set(rows["path"])
    unlisted = [
        (file, file.stem, "unknown", "not in the workbook, or a second file of that name")
        for file in recordings
        if file not in used
    ]
    return with_dropped(cohort, pd.DataFrame(unlisted, columns=["path", "subject", "label", "reason"]), folder)
