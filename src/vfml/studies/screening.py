"""Recordings that resemble no others, found by DBSCAN on basic features and listed for someone to listen to."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from vfml.evaluation.result import Result
from vfml.features.audio import AudioExtractor
from vfml.features.base import Measured
from vfml.features.extraction import extract
from vfml.reporting.page import Section, Table
from vfml.signals.arrays import Float32s
from vfml.signals.voice.cepstrum import cepstral_peak_prominence
from vfml.signals.voice.pitch import track_pitch
from vfml.signals.voice.spectrogram import spectrogram

NEIGHBOURS = 5
LEAST_RECORDINGS = 3 * NEIGHBOURS
_WORDS = {
    "duration_s": "duration, s",
    "mean_power_db": "mean power, dB",
    "total_power_db": "summed power, dB",
    "power_sd_db": "SD of power, dB",
    "floor_db": "quiet frames under loud ones, dB",
    "f0_hz": "median f0, Hz",
    "cpps_db": "cepstral peak prominence, dB",
}


@dataclass(frozen=True, kw_only=True)
class Outline(AudioExtractor):
    """The basic features of a recording before any cleaning."""

    name: ClassVar[str] = "outline"
    highest_rate_hz: ClassVar[int] = 8_000
    threads: ClassVar[bool] = True

    def analyse(self, samples: Float32s, rate_hz: int) -> Measured:
        spectra = spectrogram(samples, rate_hz)
        pitch = track_pitch(spectra)
        quiet_db, loud_db = np.percentile(pitch.level_db, [5, 95])
        values = {
            "duration_s": len(samples) / rate_hz,
            "mean_power_db": 10 * np.log10(samples.var()),
            "total_power_db": 10 * np.log10(samples.var() * len(samples) / rate_hz),
            "power_sd_db": pitch.level_db.std(),
            "floor_db": loud_db - quiet_db,
            "f0_hz": np.median(pitch.f0_hz[pitch.voiced]) if pitch.voiced.any() else np.nan,
            "cpps_db": cepstral_peak_prominence(spectra)[pitch.sounding, 0].mean(),
        }
        return Measured(pd.DataFrame([values], dtype=float))


def find_outliers(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that DBSCAN leaves outside every cluster, or that miss a value, each with its most unusual column.

    Columns are scaled by their median and interquartile range. The radius is Tukey's upper fence of the distances to
    the fifth neighbour, so it follows the cohort's own density. A cluster of under 5% of the rows is listed too.
    """
    spread = table.quantile(0.75) - table.quantile(0.25)
    scaled = (table - table.median()) / spread.where(spread > 0, table.std()).where(lambda value: value > 0, 1.0)
    points = scaled.fillna(0).to_numpy()
    low, high = np.percentile(NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors()[0][:, -1], [25, 75])
    cluster = DBSCAN(max(high + 1.5 * (high - low), 1e-6), min_samples=NEIGHBOURS).fit_predict(points)
    odd = (cluster < 0) | (np.bincount(cluster + 1)[cluster + 1] < 0.05 * len(table)) | table.isna().any(axis=1)
    distance = scaled[odd].abs().fillna(np.inf)
    worst = distance.max(axis=1).sort_values(ascending=False, kind="stable").index
    column = distance.idxmax(axis=1)[worst]
    values = [table.at[row, name] for row, name in column.items()]
    return pd.DataFrame({"feature": column, "value": values, "median": column.map(table.median())})


def outliers(result: Result) -> Section | None:
    """Lists unusual recordings within each device. None is removed: a hoarse voice is unusual too."""
    extractor = result.examples.extractor
    if not isinstance(extractor, AudioExtractor):
        return None
    cohort = result.examples.cohort
    table = extract(
        cohort, Outline(band_hz=extractor.band_hz), cache=result.examples.cache, engine=result.engine
    ).features
    device = cohort.recordings.reindex(index=table.index, columns=["device"])["device"]
    # Devices with few recordings are judged together.
    device = device.where(device.map(device.value_counts()) >= LEAST_RECORDINGS)
    parts = [part for _, part in table.groupby(device, dropna=False) if len(part) >= LEAST_RECORDINGS]
    title = "Recordings to review"
    if not parts:
        return Section(title, [f"Finding outliers takes at least {LEAST_RECORDINGS} recordings."])
    found = pd.concat(map(find_outliers, parts))
    screened = sum(map(len, parts))
    metrics = {"outliers": {"n": len(found), "screened": screened}}
    opening = f"DBSCAN on duration, power, f0 and cepstral peak marks {len(found)} of {screened} recordings as unusual."
    if found.empty:
        return Section(title, [opening], metrics)
    shown = found.join(cohort.recordings[["subject", "label"]]).replace({"feature": _WORDS}).reset_index(names="path")
    shown = shown[["path", "subject", "label", "feature", "value", "median"]]
    shown.columns = ["Recording", "Subject", "Label", "Most unusual feature", "Its value", "Median"]
    advice = (
        " They stay in the study, because an ill voice is unusual too. Listen to them, and remove from the manifest "
        "only those with a technical fault."
    )
    return Section(title, [opening + advice, Table(shown, "", "outliers", rows_shown=25)], metrics)
