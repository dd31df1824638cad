"""Writing a cohort's measures: ``features.csv``, or a feature set's own files and pages."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from vfml.datasets.tables import write_table
from vfml.features.extraction import Extraction

_OWN_FILES = {
    "ambulatory": "vfml.exports.ambulatory:export",
    "ambulatory_subject": "vfml.exports.ambulatory:export",
    "hsv": "vfml.exports.hsv:export",
    "kymogram": "vfml.exports.hsv:export",
}


def export(extraction: Extraction, out: Path) -> None:
    """Measure the recordings, and write into the empty folder ``out``."""
    if own := _OWN_FILES.get(extraction.extractor.name):
        resolve_name(own)(extraction, out)
        return
    measured = extraction.measure()
    known = extraction.cohort.recordings.reindex(
        columns=["subject", "label", "pair", "session", "age", "sex", "device"]
    )
    tables = {id_: item.values for id_, item in measured.items()}
    values = pd.concat(tables).droplevel(1) if tables else pd.DataFrame()
    notes = {id_: "; ".join(item.notes) for id_, item in measured.items()} | extraction.unusable
    table = known.dropna(axis=1, how="all").join(values).assign(notes=pd.Series(notes))
    if extraction.cohort.simulated:
        table["simulated"] = True
    write_table(table.reset_index(names="path"), out / "features.csv")
