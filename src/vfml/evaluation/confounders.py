"""What needs no voice: a model on age, sex and the recording conditions, and comparisons between like subjects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vfml.evaluation.metrics import auc_interval
from vfml.evaluation.predictions import Predictions
from vfml.evaluation.units import Units
from vfml.features.base import Examples
from vfml.models.batch import against_rest
from vfml.stats.intervals import MISSING, Estimate, percentile_interval, share_interval
from vfml.stats.ranks import auc, macro_auc

WORDS = {
    "age": "age",
    "sex": "sex",
    "device": "device",
    "sample_rate_hz": "sample rate",
    "duration_s": "duration",
    "level_dbfs": "recording level",
    "clipped_percent": "clipping",
    "image_width_px": "image width",
    "image_height_px": "image height",
}
AGE_WINDOW_YEARS = 5
LEAST_COMPARISONS, LEAST_MATCHED_SUBJECTS = 10, 5


def covariates(examples: Examples, units: Units) -> pd.DataFrame:
    """Per unit, each covariate that varies. A category becomes one column per value, named ``device=A``."""
    recordings = examples.cohort.recordings
    known = recordings[[name for name in dict.fromkeys(["age", "sex", "device", units.by]) if name in recordings]]
    known = known.join(examples.facts[examples.facts.columns.difference(known.columns, sort=False)])
    if known.empty:
        return pd.DataFrame()
    if "sample_rate_hz" in known and known["sample_rate_hz"].nunique() > 2:
        known["sample_rate_hz"] = known["sample_rate_hz"].map("{:g}".format)
    # Who has no age on file can tell the classes apart as well as age itself.
    gaps = known.select_dtypes("number").isna().add_suffix("=missing")
    table = pd.get_dummies(known, prefix_sep="=").join(gaps).astype(float).groupby(units.of_recording).mean()
    return table.loc[:, table.max() - table.min() > 1e-9 * table.abs().max()]


def separately(table: pd.DataFrame, units: Units) -> pd.Series:
    """Each covariate's own AUC, in whichever direction is above 0.5, strongest first."""
    if table.empty:
        return pd.Series(dtype=float)
    values = table.fillna(table.median()).to_numpy().T
    distance = np.max([np.abs(auc(values, own > 0, units.weights) - 0.5) for own in against_rest(units.y)], axis=0)
    names = [WORDS.get(name.partition("=")[0], name.partition("=")[0]) for name in table]
    return pd.Series(0.5 + distance).groupby(names, sort=False).max().sort_values(ascending=False, kind="stable")


class Matching:
    """Comparisons between classes, within one sex and 5 years of age, as far as those are known."""

    def __init__(self, units: Units) -> None:
        table = units.table
        self.on = [name for name in ("sex", "age") if name in table]
        sex = pd.factorize(table["sex"])[0] if "sex" in table else np.zeros(len(units), int)
        age = table["age"].to_numpy(float) if "age" in table else np.zeros(len(units))
        self.comparisons = []
        for own in against_rest(units.y) if self.on else []:
            cases, controls = np.flatnonzero((own > 0) & (sex >= 0)), np.flatnonzero(own == 0)
            alike = (sex[cases, None] == sex[controls]) & (np.abs(age[cases, None] - age[controls]) <= AGE_WINDOW_YEARS)
            rows, columns = np.flatnonzero(alike.any(axis=1)), np.flatnonzero(alike.any(axis=0))
            self.comparisons.append((cases[rows], controls[columns], alike[np.ix_(rows, columns)]))
        self.count = sum(int(alike.sum()) for *_, alike in self.comparisons) // (1 if len(units.classes) == 2 else 2)
        sides = [side for *both, _ in self.comparisons for side in both]
        self.subjects = min((len(np.unique(units.subject[side])) for side in sides), default=0)
        self.enough = self.count >= LEAST_COMPARISONS and self.subjects >= LEAST_MATCHED_SUBJECTS

    def auc(self, score: np.ndarray, draws: np.ndarray) -> np.ndarray:
        values, weights = [], draws.astype(np.float32)
        for column, (cases, controls, alike) in enumerate(self.comparisons):
            ours, theirs = score[cases, column, None], score[controls, column]
            ahead, behind, made = (
                (weights[:, cases] @ cells.astype(np.float32) * draws[:, controls]).sum(axis=1)
                for cells in (alike & (ours > theirs), alike & (ours < theirs), alike)
            )
            values.append(0.5 + (ahead - behind) / np.where(made > 0, 2 * made, np.nan))
        return np.mean(values, axis=0)


@dataclass(frozen=True, eq=False)
class Confounders:
    singly: pd.Series
    """Each covariate's own AUC. Empty if the cohort has none."""
    baseline: Predictions | None
    """The confounder model, on the same folds."""
    auc: Estimate
    matched_on: list[str]
    n_comparisons: int
    matched_auc: Estimate
    """The voice model's."""
    baseline_matched_auc: Estimate
    advantage: Estimate
    """The voice model's AUC less the confounder model's: on matched comparisons if there are enough, else on all."""
    informative: bool
    """Whether the covariates tell the classes apart at all (one-sided, at the 10% level)."""
    voice_adds: bool
    """Whether the advantage is above 0 (one-sided, at the 5% level)."""

    @classmethod
    def of(cls, voice: Predictions, baseline: Predictions | None, table: pd.DataFrame) -> "Confounders":
        units, draws, matching = voice.units, voice.draws, Matching(voice.units)
        ours = matching.auc(voice.score, draws) if matching.enough else macro_auc(voice.score, units.y, draws)
        matched = share_interval(ours, 2 * matching.subjects) if matching.enough else MISSING
        common = (matching.on, matching.count, matched)
        if baseline is None:
            return cls(separately(table, units), None, MISSING, *common, MISSING, MISSING, False, True)
        overall = macro_auc(baseline.score, units.y, draws)
        theirs = matching.auc(baseline.score, draws) if matching.enough else overall
        return cls(
            separately(table, units),
            baseline,
            auc_interval(baseline.score, units.y, draws),
            *common,
            share_interval(theirs, 2 * matching.subjects) if matching.enough else MISSING,
            percentile_interval(ours - theirs, bounds=(-1, 1)),
            informative=bool(np.nanquantile(overall[1:], 0.1) > 0.5),
            # A baseline that falls below chance by luck must not make the voice look good.
            voice_adds=bool(np.nanquantile((ours - theirs)[1:], 0.05) > 0 and np.nanquantile(ours[1:], 0.05) > 0.5),
        )

    @property
    def explain_result(self) -> bool:
        return self.informative and not self.voice_adds

    @property
    def suspects(self) -> list[str]:
        """The covariates that part the classes most."""
        strength = self.singly - 0.5
        return list(strength.index[strength >= 0.75 * strength.max()][:3])
