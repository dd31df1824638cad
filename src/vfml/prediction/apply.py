"""Applying a run's model to new recordings or table rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets import columns
from vfml.datasets.cohort import Cohort
from vfml.datasets.tables import as_cells, find_column, read_table, to_numbers
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.features.base import Examples
from vfml.features.extraction import Extraction, cohort_of_files, extract, file_faults
from vfml.prediction.model import Model


def predict(
    model: Model | Path | str,
    source: Path | str | pd.DataFrame | Cohort,
    *,
    cache: Path | None = None,
    engine: Engine | None = None,
) -> pd.DataFrame:
    """One row per recording or table row: ``path``, ``probability``, ``prediction``, ``score`` and ``flags``.

    ``model`` may be a run's folder. ``source`` is a recording, a folder of them or a cohort; for a model of ready
    features, a table with its columns. A recording with nothing to measure has no prediction, and a flag that says why.
    """
    model = model if isinstance(model, Model) else Model.load(model)
    if isinstance(source, Cohort):
        cohort = source
    elif model.extractor is None or isinstance(source, pd.DataFrame):
        cohort = _cohort_of_rows(model, source)
    else:
        cohort = cohort_of_files(Path(source), model.extractor.suffixes)
    examples = examples_for(model, cohort, cache, engine)
    if examples.features.empty:
        raise InputError(
            *(f"{id_} cannot be measured: {reason}." for id_, reason in examples.excluded["reason"].items())
        )
    table = model.predict(examples).reindex(cohort.recordings.index)
    table["flags"] = table["flags"].fillna("not measured: " + examples.excluded["reason"].astype(str))
    table["notes"] = pd.Series({id_: "; ".join(item.notes) for id_, item in examples.measured.items()}, dtype=str)
    known = cohort.recordings.reindex(columns=["path", "row", "subject", "session"]).dropna(axis=1, how="all")
    if "path" in known:
        known["path"] = known["path"].map(str)
    return known.join(
        table[["probability", "prediction", *table.columns.difference(["probability", "prediction"], sort=False)]]
    ).reset_index(drop=True)


def examples_for(model: Model, cohort: Cohort, cache: Path | None, engine: Engine | None) -> Examples:
    """The cohort measured with the model's own settings, which are not settled again."""
    if cohort.table is not None:
        found = _feature_columns(model, cohort.table, cohort.name)
        table = cohort.table[found].set_axis(model.features, axis=1)
        return extract(Cohort(**{**vars(cohort), "table": table}))
    if model.extractor is None:
        raise InputError("This model was trained on a table of features, so it needs a table with the same columns.")
    if faults := file_faults(model.extractor, cohort):
        raise InputError(*faults)
    return Extraction(model.extractor, cohort, cache, engine or Engine()).examples()


def _feature_columns(model: Model, table: pd.DataFrame, source: object) -> list[str]:
    found = {name: name if name in table else find_column(table, name) for name in model.features}
    if absent := [name for name, column in found.items() if column is None]:
        listed = ", ".join(absent[:8]) + (", ..." if len(absent) > 8 else "")
        raise InputError(f"{source} lacks {len(absent)} of the model's columns: {listed}. Add them, empty if unknown.")
    return [str(column) for column in found.values()]


def _cohort_of_rows(model: Model, source: Path | str | pd.DataFrame) -> Cohort:
    name = "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    cells = as_cells(source) if isinstance(source, pd.DataFrame) else read_table(source, expect=model.features)
    numbers, faults = zip(
        *(to_numbers(cells[column], name) for column in _feature_columns(model, cells, name)), strict=True
    )
    rows = pd.DataFrame({"path": np.nan if isinstance(source, pd.DataFrame) else name, "row": cells.index}, cells.index)
    wrong = [fault for found in faults for fault in found]
    for role in ("subject", "session", model.by):
        if role and (column := find_column(cells, role)):
            rows[role], more = columns.clean_sex(cells[column], name) if role == "sex" else (cells[column], [])
            wrong += more
    if wrong:
        raise InputError(*wrong)
    ids = pd.Index([f"row{row}" for row in cells.index])
    return Cohort(rows.set_axis(ids), name, table=pd.concat(numbers, axis=1).set_axis(ids))
