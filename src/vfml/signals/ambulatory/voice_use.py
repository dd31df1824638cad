"""What a period of monitoring adds up to. Files pool into days, and days into weeks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vfml.signals.ambulatory.distribution import Distribution
from vfml.signals.ambulatory.doses import DOSES, as_rate, frame_doses
from vfml.signals.ambulatory.frames import PAUSED, STATES, Frames
from vfml.signals.ambulatory.segments import segment_histograms, segments
from vfml.signals.ambulatory.source import FRAMES_PER_S

SPL_EDGES_DB = np.arange(44, 131, 2)
MFDR_EDGES_DB = np.arange(10, 91, 2)


@dataclass(frozen=True)
class VoiceUse:
    """Doses, distributions over voiced frames, and tallies that add: frames by state, and the segment histograms."""

    doses: Mapping[str, float]
    distributions: Mapping[str, Distribution]
    tallies: Mapping[str, ArrayLike]

    @classmethod
    def of(cls, frames: Frames, sex: str | None = None) -> "VoiceUse":
        voiced = frames.of_voiced()
        doses = frame_doses(voiced["f0_hz"], voiced.get("spl_db"), sex)
        states = np.array([np.count_nonzero(frames.state == state) for state in range(len(STATES))])
        tallies = {"states": states, **segment_histograms(segments(frames.voiced, frames.monitored))}
        if "spl_db" in voiced and "mfdr_l_per_s2" in voiced:
            known = (voiced["mfdr_l_per_s2"] > 0) & np.isfinite(voiced["spl_db"])
            mfdr_db, spl_db = 20 * np.log10(voiced["mfdr_l_per_s2"][known]), voiced["spl_db"][known]
            terms = np.array([np.ones(len(spl_db)), mfdr_db, spl_db])
            tallies["mfdr_by_spl"] = np.histogram2d(mfdr_db, spl_db, [MFDR_EDGES_DB, SPL_EDGES_DB])[0]
            tallies["mfdr_spl_products"] = np.einsum("in,jn->ij", terms, terms)
        return cls(
            {name: float(np.nansum(values)) for name, values in doses.items()},
            {name: found for name, values in voiced.items() if (found := Distribution.of(values))},
            tallies,
        )

    @classmethod
    def from_plain(cls, stored: Mapping[str, Any]) -> "VoiceUse":
        distributions = {name: Distribution(**parts) for name, parts in stored["distributions"].items()}
        return cls(stored["doses"], distributions, stored["tallies"])

    @classmethod
    def pool(cls, parts: Sequence["VoiceUse"]) -> "VoiceUse":
        """A dose that one part lacks is missing from the whole. A measure is pooled over the parts that have it."""
        measures = dict.fromkeys(name for part in parts for name in part.distributions)
        tallies = dict.fromkeys(name for part in parts for name in part.tallies)
        return cls(
            {name: sum(part.doses[name] for part in parts) for name in DOSES if all(name in p.doses for p in parts)},
            {
                name: Distribution.pool([p.distributions[name] for p in parts if name in p.distributions])
                for name in measures
            },
            {name: np.sum([part.tally(name) for part in parts if name in part.tallies], axis=0) for name in tallies},
        )

    def tally(self, name: str) -> NDArray[np.float64]:
        return np.asarray(self.tallies[name], float)

    @property
    def frames_by_state(self) -> dict[str, int]:
        return {name: int(count) for name, count in zip(STATES, self.tally("states"), strict=True) if count}

    @property
    def duration_s(self) -> float:
        return float(self.tally("states").sum() / FRAMES_PER_S)

    @property
    def monitored_time_s(self) -> float:
        return self.duration_s - float(self.tally("states")[PAUSED] / FRAMES_PER_S)

    def summary(self) -> dict[str, float]:
        """Times, the five doses with their rates, and the statistics of each measure. What is unknown is NaN."""
        doses = {name: self.doses.get(name, np.nan) for name in DOSES}
        rates = (as_rate(name, total, self.monitored_time_s or np.nan) for name, total in doses.items())
        summary = {"duration_s": self.duration_s, "monitored_time_s": self.monitored_time_s, **doses}
        summary |= {name: float(rate) for name, rate in rates}
        for kind in ("voiced", "silent", "phrase"):
            summary[f"{kind}_segment_mean_s"] = self.tally(f"{kind}_total_s").sum() / (
                self.tally(f"{kind}_count").sum() or np.nan
            )
        for measure, distribution in self.distributions.items():
            summary |= {f"{measure}_{name}": value for name, value in distribution.statistics().items()}
        return summary
