"""Writing a cohort's measures: ``features.csv``, or a feature set's own files and pages."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from vfml.datasets.tables import write_table
from vfml.features.audio import AudioExtractor
from vfml.features.extraction import Extraction

# Feature sets with files of their own. They are named, not imported, so that the others load no video code.
_EXPORTERS = {
    "ambulatory": "vfml.exports.ambulatory:export",
    "ambulatory_subject": "vfml.exports.ambulatory:export",
    "hsv": "vfml.exports.hsv:export",
    "kymogram": "vfml.exports.hsv:export",
}


def export(extraction: Extraction, out: Path) -> None:
    """Measure the recordings, and write into the empty folder ``out``."""
    if exporter := _EXPORTERS.get(extraction.extractor.name):
        resolve_name(exporter)(extraction, out)
        return
    measured = extraction.measure()
    columns = ["subject", "label", "pair", "session", "age", "sex", "device"]
    known = extraction.cohort.recordings.reindex(columns=columns)
    tables = {id_: recording.values for id_, recording in measured.items()}
    values = pd.concat(tables).droplevel(1) if tables else pd.DataFrame()
    notes = {id_: "; ".join(recording.notes) for id_, recording in measured.items()} | extraction.unmeasured
    table = known.dropna(axis=1, how="all").join(values)
    extractor = extraction.extractor
    if isinstance(extractor, AudioExtractor):  # most measures depend on these two
        table = table.assign(rate_hz=extractor.rate_hz, band_hz=extractor.band_hz)
    table = table.assign(notes=pd.Series(notes))
    if extraction.cohort.simulated:
        table["simulated"] = True
    write_table(table.reset_index(names="path"), out / "features.csv")
