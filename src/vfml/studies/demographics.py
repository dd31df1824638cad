"""The baseline that every clinical comparison needs beside it: age and sex, and nothing of the recording."""

import numpy as np

from vfml.evaluation.confounders import covariates
from vfml.evaluation.intervals import MISSING, Estimate
from vfml.evaluation.metrics import auc_interval
from vfml.evaluation.result import Result, confounder_model


def age_and_sex_auc(result: Result) -> Estimate:
    """On the result's own folds. Missing if the cohort gives neither."""
    table = covariates(result.examples, result.units).filter(regex="^(age|sex)(=|$)")
    baseline = confounder_model(table, result)
    return MISSING if baseline is None else auc_interval(baseline.score, result.units.y, baseline.draws)


def age_and_sex_sentence(auc: Estimate) -> str:
    return "" if np.isnan(auc.value) else f"Age and sex alone give an AUC of {auc}."
