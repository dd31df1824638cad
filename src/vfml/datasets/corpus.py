"""What the clinical audio corpora share: finding their files, and choosing patients by diagnosis."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.tables import find_column, read_table
from vfml.errors import InputError, suggest

HEALTHY, PATHOLOGICAL = "healthy", "pathological"


def files_below(folder: Path) -> list[Path]:
    """Every file that is not hidden, in a fixed order."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Point dataset.path at the corpus; it is relative to {Path.cwd()}.")
    return sorted(path for path in folder.absolute().rglob("[!.]*") if path.is_file())


def as_list(choice: object) -> list[str]:
    """One value or several, as text: the command line turns ``1`` into a number and ``null`` into ``None``."""
    items = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    return [str(item) for item in items if item is not None]


def read_columns(path: Path, names: dict[str, str]) -> pd.DataFrame:
    """The columns of a corpus's own table, under our names. ``names`` maps theirs to ours."""
    table = read_table(path, expect=list(names))
    found = {name: find_column(table, name) for name in names}
    if absent := [name for name, column in found.items() if column is None]:
        raise InputError(f"{path} lacks the columns {', '.join(absent)}. Restore the corpus's original table.")
    return pd.DataFrame({ours: table[found[theirs]] for theirs, ours in names.items()})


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
        given = rows["diagnosis"].fillna("")
        has = pd.DataFrame({item: given.map(_plain).str.contains(_plain(item), regex=False) for item in wanted})
        known = given[patients].str.split(", ").explode().value_counts().index
        if unknown := [item for item in wanted if not has.loc[patients, item].any()]:
            raise InputError(
                *(
                    f"No patient in {folder} has '{item}' (dataset.diagnoses). {suggest(item, known)}"
                    for item in unknown
                )
            )
        if label == "diagnosis":
            rows = rows.assign(label=rows["label"].mask(patients, has.idxmax(axis=1)))
        rows = rows[~patients | (has.sum(axis=1) == 1 if label == "diagnosis" else has.any(axis=1))]
    if positive is None and rows["label"].nunique() == 2:
        positive = rows.loc[rows["label"] != HEALTHY, "label"].max()
    return make_cohort(rows, name=name, positive=positive, folder=folder, keep=["subject"], source=source or folder)


def _plain(text: str) -> str:
    """Without case or accents, which are awkward to type in a shell."""
    return "".join(x for x in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(x)).strip()
