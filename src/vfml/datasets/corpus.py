"""What the clinical audio corpora share: finding their files, and choosing patients by diagnosis."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.columns import as_list
from vfml.datasets.tables import find_column, read_table
from vfml.errors import InputError, suggest

HEALTHY, PATHOLOGICAL = "healthy", "pathological"


def files_below(folder: Path) -> list[Path]:
    """Every file that is not hidden, in a fixed order."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Point dataset.path at the corpus; it is relative to {Path.cwd()}.")
    return sorted(path for path in folder.absolute().rglob("[!.]*") if path.is_file())


def read_columns(path: Path, names: dict[str, str]) -> pd.DataFrame:
    """The columns of a corpus's own table, under our names. ``names`` maps theirs to ours."""
    table = read_table(path, expect=list(names))
    if absent := [name for name in names if find_column(table, name) is None]:
        raise InputError(f"{path} lacks the columns {', '.join(absent)}. Restore the corpus's original table.")
    return pd.DataFrame({ours: table[find_column(table, theirs)] for theirs, ours in names.items()})


def clinical_cohort(
    rows: pd.DataFrame,
    folder: Path,
    *,
    name: str,
    diagnoses: Sequence[str] | str,
    label: str,
    positive: str | None,
    source: object = None,
) -> Cohort:
    """A cohort of the healthy speakers and the patients whose ``diagnosis`` contains one of ``diagnoses``.

    With ``label="diagnosis"`` each of ``diagnoses`` is a class, and patients who have several of them are left out.
    """
    wanted = as_list(diagnoses)
    if label not in ("label", "diagnosis") or (label == "diagnosis" and not wanted):
        raise InputError(
            f"dataset.label is '{label}'. Use 'label' for healthy against pathological, or 'diagnosis' together with "
            "dataset.diagnoses=[A,B] for one class each."
        )
    if wanted:
        patients = rows["label"] != HEALTHY
        listed = rows["diagnosis"].fillna("")
        has = pd.DataFrame({word: listed.map(_plain).str.contains(_plain(word), regex=False) for word in wanted})
        known = listed[patients].str.split(", ").explode().value_counts().index
        if unknown := [word for word in wanted if not has.loc[patients, word].any()]:
            faults = (f"No patient in {folder} has '{x}' (dataset.diagnoses). {suggest(x, known)}" for x in unknown)
            raise InputError(*faults)
        if label == "diagnosis":
            rows = rows.assign(label=rows["label"].mask(patients, has.idxmax(axis=1)))[
                ~patients | has.sum(axis=1).eq(1)
            ]
        else:
            rows = rows[~patients | has.any(axis=1)]
    if positive is None and rows["label"].nunique() == 2:
        positive = rows.loc[rows["label"] != HEALTHY, "label"].max()
    return make_cohort(rows, name=name, positive=positive, folder=folder, keep=["subject"], source=source or folder)


def _plain(text: str) -> str:
    """Without case or accents, which are awkward to type in a shell."""
    return "".join(x for x in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(x)).strip()
