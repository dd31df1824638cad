"""Whether something besides the voice explains a result: a model on the covariates alone, and matched comparisons."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vfml.engine import Engine
from vfml.evaluation.covariates import Covariates
from vfml.evaluation.cross_validation import fit_folds, out_of_fold
from vfml.evaluation.matching import Matching
from vfml.evaluation.metrics import auc_interval
from vfml.evaluation.nested import Nested
from vfml.evaluation.permutation import ALPHA
from vfml.evaluation.predictions import Predictions
from vfml.evaluation.recipe import Recipe
from vfml.evaluation.splits import CV
from vfml.models.lasso import Lasso
from vfml.search.tuning import Search
from vfml.stats.intervals import MISSING, Estimate, percentile_interval, share_interval
from vfml.stats.ranks import macro_auc

_BASELINE_PENALTY = 0.005  # light: it only keeps the weights finite when a covariate parts the classes
_INFORMATIVE_LEVEL = 0.1  # one-sided, and lenient, because overlooking a confounder is the worse mistake
_SUSPECT_SHARE, _MOST_SUSPECTS = 0.75, 3


def no_voice_predictions(covariates: Covariates, cv: CV, seed: int) -> Predictions | None:
    """Those of a logistic regression on the covariates, if any vary. ``cv`` and ``seed`` give it the study's folds."""
    design = covariates.design
    if design.empty:
        return None
    units = covariates.units.with_one_row_each()
    recipe = Recipe(Lasso(_BASELINE_PENALTY), search=Search("none"), seed=seed)
    nested = Nested(design.to_numpy(), design.columns, units, recipe, cv)
    folds = nested.split(units.y)
    return out_of_fold(units, folds, fit_folds(nested, folds, Engine(1))[0])


@dataclass(frozen=True, eq=False)
class Confounders:
    """The voice model beside one that hears no voice."""

    singly: pd.Series = field(repr=False)
    """Each covariate's own AUC. Empty if the cohort has none."""
    matched_on: list[str]
    n_comparisons: int
    matched_auc: Estimate
    """The voice model's."""
    baseline: Predictions | None = field(default=None, repr=False)
    """Those of the no-voice model."""
    auc: Estimate = MISSING
    baseline_matched_auc: Estimate = MISSING
    advantage: Estimate = MISSING
    """The voice model's AUC less the no-voice model's: on matched comparisons if there are enough, else on all."""
    informative: bool = False
    """Whether the covariates tell the classes apart at all."""
    voice_adds: bool = True
    """Whether the advantage is above 0 (one-sided, at the 5% level)."""

    @classmethod
    def of(cls, voice: Predictions, covariates: Covariates, cv: CV, seed: int) -> "Confounders":
        y, draws, matching = voice.units.y, voice.draws, Matching(covariates)

        def compared(score: np.ndarray) -> tuple[np.ndarray, Estimate]:
            """The AUC in each draw, matched if it can be, and the matched AUC's estimate."""
            if not matching.enough:
                return macro_auc(score, y, draws), MISSING
            aucs = matching.auc(score, draws)
            return aucs, share_interval(aucs, 2 * matching.subjects)

        voice_aucs, matched_auc = compared(voice.score)
        baseline = no_voice_predictions(covariates, cv, seed)
        if baseline is None:
            return cls(covariates.separation, matching.on, matching.count, matched_auc)
        baseline_aucs, baseline_matched_auc = compared(baseline.score)
        gains = voice_aucs - baseline_aucs
        # A baseline that falls below chance by luck must not make the voice look good.
        voice_adds = np.nanquantile(gains[1:], ALPHA) > 0 and np.nanquantile(voice_aucs[1:], ALPHA) > 0.5
        return cls(
            singly=covariates.separation,
            matched_on=matching.on,
            n_comparisons=matching.count,
            matched_auc=matched_auc,
            baseline=baseline,
            auc=auc_interval(baseline.score, y, draws),
            baseline_matched_auc=baseline_matched_auc,
            advantage=percentile_interval(gains, bounds=(-1, 1)),
            informative=bool(np.nanquantile(macro_auc(baseline.score, y, draws)[1:], _INFORMATIVE_LEVEL) > 0.5),
            voice_adds=bool(voice_adds),
        )

    @property
    def explain_result(self) -> bool:
        return self.informative and not self.voice_adds

    @property
    def suspects(self) -> list[str]:
        """The few covariates that part the classes nearly as well as the strongest does."""
        strength = self.singly - 0.5
        return list(strength.index[strength >= _SUSPECT_SHARE * strength.max()][:_MOST_SUSPECTS])
