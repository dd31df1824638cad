"""Who is in a cohort, as the cohort check and the report both show it."""

import pandas as pd

from vfml.datasets.cells import some
from vfml.evaluation.covariates import Covariates
from vfml.features.base import Examples

_MOST_VALUES_SHOWN, _MOST_NAMES_SHOWN = 6, 25


def class_table(examples: Examples, covariates: Covariates) -> pd.DataFrame:
    """One column per class, the positive one first: its subjects, recordings, exclusions and covariates."""
    units, columns = covariates.units, {}
    for name in reversed(units.classes):
        people = units.table[units.table["label"] == name].drop_duplicates("subject").index
        recordings = (examples.cohort.recordings["label"] == name).sum()
        column = {"Subjects": str(len(people)), "Recordings" if examples.extractor else "Rows": str(recordings)}
        if examples.extractor or len(examples.excluded):
            column["Excluded"] = str((examples.excluded["label"] == name).sum())
        for covariate, values in covariates.given.loc[people].items():
            if covariate in covariates.categories:
                counts = values.fillna("not given").value_counts().head(_MOST_VALUES_SHOWN).sort_index()
                column[covariate.capitalize()] = ", ".join(f"{value}: {count}" for value, count in counts.items())
            else:
                spread = f"{values.mean():.1f} ({values.std():.1f})"
                column[f"{covariate.capitalize()}, mean (SD)"] = spread.replace("nan", "\u2013")
        columns[name] = column
    return pd.DataFrame(columns).reset_index(names="")


def column_roles(examples: Examples, covariates: Covariates) -> dict[str, str]:
    """What became of a table's columns, by role. For recordings, only the covariates."""
    measured = covariates.only(*covariates.by_recording.columns.difference(covariates.given_names))
    roles = {"Covariates": _some(list(dict.fromkeys([*covariates.given_names, *measured.separation.index])))}
    if examples.extractor is None:
        left_out = [f"{name} ({why})" for name, why in examples.cohort.left_out.items()]
        roles = {"Features": _some(list(examples.features)), **roles, "Left out": _some(left_out)}
    return roles


def _some(names: list[str]) -> str:
    return some(names, quote="", most=_MOST_NAMES_SHOWN) or "none"
