"""What follows from any scored cohort, whether it was cross-validated or tested externally."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from vfml.evaluation.confounders import Confounders
from vfml.evaluation.metrics import all_metrics
from vfml.evaluation.permutation import ALPHA, Permutations
from vfml.evaluation.predictions import Predictions
from vfml.features.base import Examples
from vfml.stats.intervals import Estimate
from vfml.store.keys import digest


@dataclass(eq=False, kw_only=True)
class Outcome(ABC):
    examples: Examples
    name: str
    """The model's, in words."""
    notes: list[str] = field(default_factory=list)
    """What a reader should know, such as what had to be done differently from what was asked."""
    permutations: Permutations | None = None

    @property
    @abstractmethod
    def scored(self) -> Predictions: ...

    @property
    @abstractmethod
    def confounders(self) -> Confounders: ...

    @property
    def simulated(self) -> bool:
        return self.examples.cohort.simulated

    @property
    def predictions(self) -> pd.DataFrame:
        """Per subject or session: ``subject``, ``label``, ``fold``, ``score``, ``probability``, ``prediction``."""
        return self.scored.table

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return all_metrics(self.scored)

    @property
    def finding(self) -> str:
        """``voice``, ``confounded``, ``no_evidence`` or ``untested``."""
        if self.permutations is None:
            return "untested"
        if self.permutations.p > ALPHA:
            return "no_evidence"
        return "confounded" if self.confounders.explain_result else "voice"

    @property
    def data_key(self) -> str:
        """Equal for results with the same recordings, labels and held-out sets, whatever their features and model."""
        contents = self.examples.cohort.table_key or sorted(keys[0] for keys in self.examples.fingerprints.values())
        return digest(
            contents,
            self.scored.units.classes,
            self.predictions[["subject", "label"]].to_numpy(object),
            self.scored.fold,
        )
