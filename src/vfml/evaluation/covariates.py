"""What is known besides the voice: the one list that the no-voice model, matching, subgroups and report read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from vfml.evaluation.units import Units
from vfml.features.base import Examples
from vfml.stats.ranks import auc

_RECOGNISED = ("age", "sex", "device")
_WORDS = {
    "sample_rate_hz": "sample rate",
    "duration_s": "duration",
    "level_dbfs": "recording level",
    "clipped_percent": "clipping",
    "bandwidth_hz": "bandwidth",
    "background_low_db": "background noise",
    "background_mid_db": "background noise",
    "background_high_db": "background noise",
    "hiss_db": "background noise",
    "hum_db": "mains hum",
    "reverberation_s": "reverberation",
    "image_width_px": "image width",
    "image_height_px": "image height",
}


@dataclass(frozen=True, eq=False)
class Covariates:
    """The covariates of some units: those that the cohort gives, and those measured from the recordings."""

    units: Units
    by_recording: pd.DataFrame
    given_names: tuple[str, ...]

    @classmethod
    def of(cls, examples: Examples, units: Units) -> "Covariates":
        cohort = examples.cohort
        given = [name for name in dict.fromkeys([*_RECOGNISED, units.by]) if name and cohort.has(name)]
        measured = examples.facts.drop(columns=given, errors="ignore")
        return cls(units, cohort.recordings[given].join(measured), tuple(given))

    def only(self, *names: str) -> "Covariates":
        """Those of ``names`` that there are."""
        given = tuple(name for name in self.given_names if name in names)
        return replace(self, by_recording=self.by_recording.filter(names), given_names=given)

    @cached_property
    def given(self) -> pd.DataFrame:
        """One row per unit: what the cohort says of its first recording."""
        return self.by_recording[list(self.given_names)].groupby(self.units.of_recording).first().reset_index(drop=True)

    @property
    def categories(self) -> pd.DataFrame:
        """The columns of ``given`` that divide the units into subgroups."""
        return self.given.drop(columns=self.given.select_dtypes("number").columns.difference([self.units.by]))

    @cached_property
    def design(self) -> pd.DataFrame:
        """The covariates that vary, as numbers for each unit. A category has a column per value: ``device=A``."""
        table = self.by_recording
        if table.empty:
            return pd.DataFrame()
        if "sample_rate_hz" in table and table["sample_rate_hz"].nunique() > 2:  # a rate names a recorder
            table = table.assign(sample_rate_hz=table["sample_rate_hz"].map("{:g}".format))
        # Who has no age on file can tell the classes apart as well as age itself.
        gaps = table.select_dtypes("number").isna().add_suffix("=missing")
        numbers = pd.get_dummies(table, prefix_sep="=").join(gaps).astype(float)
        design = numbers.groupby(self.units.of_recording).mean()
        varies = design.max() - design.min() > 1e-9 * design.abs().max()
        return design.loc[:, varies]

    @cached_property
    def separation(self) -> pd.Series:
        """Each covariate's own AUC, in whichever direction is above 0.5: by its name in words, the strongest first."""
        design, units = self.design, self.units
        if design.empty:
            return pd.Series(dtype=float)
        values = design.fillna(design.median()).to_numpy().T  # (columns of the design, units)
        aucs = np.array([auc(values, truth > 0, units.weights) for truth in units.target.truths(units.y)])
        strongest = 0.5 + np.abs(aucs - 0.5).max(axis=0)
        names = [column.partition("=")[0] for column in design]
        by_covariate = pd.Series(strongest).groupby([_WORDS.get(name, name) for name in names], sort=False).max()
        return by_covariate.sort_values(ascending=False, kind="stable")
