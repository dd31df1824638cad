"""The default feature set for vowels and speech."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from vfml.datasets.cohort import Cohort
from vfml.features.audio import AudioExtractor
from vfml.features.base import Measured, column_index
from vfml.signals.arrays import Float32s, Float64s

# Sizes of a variation span decades between a steady voice and a rough one. Each rule gives the value below which
# differences stop mattering; the first rule that matches a name applies.
_LOGARITHMIC = {
    r"alternation": None,
    r"^(unvoiced|pause)_percent|^f[123]_iqr": 2.0,
    r"^voice_breaks|^hnr_band\d+_sd": 0.5,
    r"^f\d(_mean|_median|_p\d+)?_hz|^centroid|^naq_p50": 0.0,
    r"^jitter|^shimmer|^flux|_(sd|step|iqr|range|spread|modulation)(_|$)|_tremor_percent": 1e-3,
}
_SIGNED = r"_drift|_attack|^f0_skew"


@dataclass(frozen=True, kw_only=True)
class VoiceFeatures(AudioExtractor):
    """Pitch, perturbation, noise, tremor, glottal source and spectrum: one row of 371 measures per recording.

    It takes the settings of `vfml.features.audio.AudioExtractor`, and measures at 16 kHz at most. docs/voice.md
    defines the columns.

    Examples
    --------
    >>> from vfml.signals.voice.synthesis import Vowel
    >>> values = VoiceFeatures().analyse(Vowel(f0_hz=150).render(16_000, seed=0), 16_000).values
    >>> values.shape, round(values.at[0, "f0_mean_hz"])
    ((1, 371), 150)
    """

    name: ClassVar[str] = "voice"
    version: ClassVar[int] = 2
    # Higher up, recorders and codecs differ more than voices do.
    highest_rate_hz: ClassVar[int] = 16_000

    def analyse(self, samples: Float32s, rate_hz: int) -> Measured:
        from vfml.signals.voice.measures import measure_voice  # A cached cohort needs no numba.

        measures = measure_voice(samples, rate_hz)
        values = np.array([list(measures.values())])
        notes: tuple[str, ...] = ()
        if np.isnan(measures["f0_mean_hz"]):
            notes = ("no voicing found, so measures of pitch, cycles and harmonics are missing",)
        elif np.isnan(values).any():
            notes = ("some measures are missing: too few voiced frames, unbroken cycles or formant peaks",)
        return Measured(pd.DataFrame(values, columns=column_index(tuple(measures))), notes=notes)

    def assemble(self, measured: Mapping[str, Measured], cohort: Cohort) -> Mapping[str, pd.DataFrame]:
        """Heavy-tailed measures reach the model as logarithms, so that one rough voice does not set their scale."""
        columns = next(iter(measured.values())).values.columns
        values = np.vstack([recording.values.to_numpy() for recording in measured.values()])
        floors = _floors(columns)
        logarithmic, signed = np.isfinite(floors), columns.str.contains(_SIGNED)
        values[:, logarithmic] = np.log(values[:, logarithmic] + floors[logarithmic])
        values[:, signed] = np.arcsinh(values[:, signed])
        return {id_: pd.DataFrame(row[None], columns=columns) for id_, row in zip(measured, values, strict=True)}

    def describe(self) -> str:
        return (
            f"{self.describe_rate()} vfml's voice set measured pitch, jitter, shimmer, harmonics-to-noise ratios, "
            "cepstral peak prominence, tremor, the inverse-filtered glottal source, and the spectrum and its dynamics. "
            "No measure depends on the recording's gain, and measures of variation were modelled as logarithms."
        ).strip()


def _floors(columns: pd.Index) -> Float64s:
    """NaN for a column that keeps its scale."""
    rules = _LOGARITHMIC.items()
    return np.array([next((floor for rule, floor in rules if re.search(rule, name)), None) for name in columns], float)
