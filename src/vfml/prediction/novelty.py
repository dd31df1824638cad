"""Flags for input that is unlike the training data, where a model's probability means little."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_FAR_SD = 10.0  # one wild feature should count as far, and no more


@dataclass(frozen=True)
class Familiar:
    """A summary of the training recordings, in lists that JSON can hold."""

    centre: list[float]
    spread: list[float]
    distance_limit: float
    missing_limit: float
    facts: dict[str, list[float]]
    """The least and greatest value of each."""

    @classmethod
    def of(cls, recordings: pd.DataFrame, facts: pd.DataFrame) -> "Familiar":
        """``recordings`` has the mean features of each."""
        centre, spread = recordings.mean().fillna(0.0).tolist(), recordings.std().fillna(0.0).tolist()
        distances = _distances(recordings, centre, spread)
        ranges = {name: [column.min(), column.max()] for name, column in facts.dropna(axis=1, how="all").items()}
        missing = float(recordings.isna().mean(axis=1).quantile(0.99))
        return cls(centre, spread, 1.25 * float(np.quantile(distances, 0.99)), missing + 0.1, ranges)

    def flags(self, recordings: pd.DataFrame, facts: pd.DataFrame) -> list[list[str]]:
        far = _distances(recordings, self.centre, self.spread) > self.distance_limit
        tests = {
            "features far outside the training range": far,
            "more features missing than in training": recordings.isna().mean(axis=1).to_numpy() > self.missing_limit,
        }
        facts = facts.reindex(recordings.index)
        for name, below, above, words in (
            ("sample_rate_hz", 1.0, np.inf, "lower sample rate than in training"),
            ("duration_s", 0.5, 2.0, "much shorter or longer than the training recordings"),
        ):
            if name in self.facts and name in facts:
                low, high = self.facts[name]
                tests[words] = ((facts[name] < below * low) | (facts[name] > above * high)).to_numpy()
        return [[words for words, raised in tests.items() if raised[row]] for row in range(len(recordings))]


def _distances(recordings: pd.DataFrame, centre: list[float], spread: list[float]) -> np.ndarray:
    """Root mean square z-score."""
    z = (recordings.to_numpy(float) - centre) / np.where(np.array(spread) > 0, spread, np.inf)
    return np.sqrt((np.clip(np.nan_to_num(z), -_FAR_SD, _FAR_SD) ** 2).mean(axis=1))
