"""The baseline that every clinical comparison needs beside it: age and sex, and nothing of the recording."""

import numpy as np

from vfml.evaluation.confounders import no_voice_predictions
from vfml.evaluation.metrics import auc_interval
from vfml.evaluation.result import Result
from vfml.stats.intervals import MISSING, Estimate


def age_and_sex_auc(result: Result) -> Estimate:
    """The no-voice model on the result's own folds, given only age and sex. Missing if the cohort has neither."""
    baseline = no_voice_predictions(result.covariates.only("age", "sex"), result.cv, result.seed)
    return MISSING if baseline is None else auc_interval(baseline.score, result.units.y, result.held_out.draws)


def age_and_sex_sentence(auc: Estimate) -> str:
    return "" if np.isnan(auc.value) else f"Age and sex alone give an AUC of {auc}."
