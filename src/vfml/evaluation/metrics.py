"""Metrics of out-of-fold predictions, each with a 95% interval over subjects."""

import numpy as np
import pandas as pd
from scipy.special import logit

from vfml.evaluation.calibration import logistic_line
from vfml.evaluation.predictions import Predictions
from vfml.models.batch import against_rest
from vfml.stats.intervals import MISSING, Estimate, percentile_interval, share_interval
from vfml.stats.ranks import auc, macro_auc

NAMES = {
    "auc": "AUC",
    "within_fold_auc": "AUC within folds",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "mcc": "Matthews correlation",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}


def auc_interval(score: np.ndarray, y: np.ndarray, draws: np.ndarray) -> Estimate:
    """``score`` is (units, columns), and ``draws`` comes from ``subject_draws``."""
    return share_interval(macro_auc(score, y, draws), 2 * max(np.bincount(y, draws[0]).min(), 0.5))


def all_metrics(predictions: Predictions) -> dict[str, Estimate]:
    """With more than two classes, the per-class metrics are means of each class against the rest."""
    y, draws = predictions.units.y, predictions.draws
    found = {
        "auc": auc_interval(predictions.score, y, draws),
        "within_fold_auc": _within_folds(predictions),
        **decision_metrics(y, predictions.predicted, draws, len(predictions.units.classes)),
        **_probability_metrics(y, predictions.probability, draws),
    }
    return {name: found[name] for name in NAMES}


def decision_metrics(y: np.ndarray, predicted: np.ndarray, draws: np.ndarray, n_classes: int) -> dict[str, Estimate]:
    confusion = (draws @ np.eye(n_classes**2)[y * n_classes + predicted]).reshape(-1, n_classes, n_classes)
    hits, true, called = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2), confusion.sum(axis=1)
    total = true.sum(axis=1, keepdims=True)
    own = slice(1, 2) if n_classes == 2 else slice(None)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = {
            "balanced_accuracy": (hits / true, 2 * true[0].min()),
            "accuracy": (hits.sum(axis=1, keepdims=True) / total, total[0, 0]),
            "sensitivity": ((hits / true)[:, own], true[0, own].sum()),
            "specificity": ((1 - (called - hits) / (total - true))[:, own], (total - true)[0, own].min()),
            "precision": ((hits / called)[:, own], called[0, own].sum()),
            "f1": ((2 * hits / (true + called))[:, own], true[0, own].sum()),
        }
    spread = (total[:, 0] ** 2 - (called**2).sum(axis=1)) * (total[:, 0] ** 2 - (true**2).sum(axis=1))
    mcc = (hits.sum(axis=1) * total[:, 0] - (true * called).sum(axis=1)) / np.sqrt(np.maximum(spread, 1e-6))
    found = {name: share_interval(values.mean(axis=1), size) for name, (values, size) in shares.items()}
    halved = share_interval((np.clip(mcc, -1, 1) + 1) / 2, total[0, 0])
    return {**found, "mcc": Estimate(*(2 * value - 1 for value in halved))}


def _probability_metrics(y: np.ndarray, probability: np.ndarray, draws: np.ndarray) -> dict[str, Estimate]:
    truth = np.array(against_rest(y))
    errors = ((probability.T - truth) ** 2).sum(axis=0)
    odds = logit(np.clip(probability.T, 1e-6, 1 - 1e-6))
    few = draws[: max(201, 100_000 // len(y)), None]  # each draw is a regression, so large cohorts take fewer
    slope, intercept = logistic_line(odds, truth, few)[0].mean(axis=1), logistic_line(odds, truth, few, slope=1.0)[1]
    separated = bool((np.abs(auc(odds, truth > 0, draws[0]) - 0.5) > 0.5 - 1e-9).any())
    return {
        "brier": percentile_interval(draws @ errors / draws.sum(axis=1), bounds=(0, 1 if len(truth) == 1 else 2)),
        "calibration_slope": MISSING if separated or np.ptp(odds) < 1e-9 else percentile_interval(slope),
        "calibration_intercept": percentile_interval(intercept.mean(axis=1)),
    }


def _within_folds(predictions: Predictions) -> Estimate:
    """The AUC over comparisons that one model made. Missing where no fold holds both classes."""
    units, draws, values = predictions.units, predictions.draws, []
    model = predictions.fold * len(units.strata) + units.stratum
    for column, truth in enumerate(against_rest(units.y)):
        won, made = np.zeros(len(draws)), np.zeros(len(draws))
        for own in (model == number for number in np.intersect1d(model[truth > 0], model[truth == 0])):
            weights, positive = draws[:, own], truth[own] > 0
            comparisons = (weights @ positive) * (weights @ ~positive)
            if len(np.unique(units.group[own])) == 1:  # a pair that is drawn twice makes two comparisons, not four
                comparisons = np.sqrt(comparisons * comparisons[0])
            won += comparisons * np.nan_to_num(auc(predictions.score[own, column], positive, weights))
            made += comparisons
        values.append(won / np.where(made > 0, made, np.nan))
    return share_interval(np.mean(values, axis=0), units.smallest_class)


def by_subgroup(predictions: Predictions) -> dict[str, dict[str, dict[str, Estimate | int]]]:
    """The main metrics within each sex, device and separately modelled group."""
    units, result = predictions.units, {}
    for column in dict.fromkeys(["sex", "device", units.by or "sex"]):
        if column in units.table and 1 < units.table[column].nunique() <= 12:
            groups = pd.Series(np.arange(len(units))).groupby(units.table[column])
            result[column] = {str(value): _subgroup(predictions, own.to_numpy()) for value, own in groups}
    return result


def _subgroup(predictions: Predictions, own: np.ndarray) -> dict[str, Estimate | int]:
    units = predictions.units
    y, draws = units.y[own], predictions.draws[:, own]
    draws = draws[draws.any(axis=1)]
    errors = ((predictions.probability[own].T - np.array(against_rest(units.y))[:, own]) ** 2).sum(axis=0)
    return {
        "n_subjects": len(np.unique(units.subject[own])),
        "auc": auc_interval(predictions.score[own], y, draws),
        **decision_metrics(y, predictions.predicted[own], draws, len(units.classes)),
        "brier": percentile_interval(draws @ errors / draws.sum(axis=1), bounds=(0, 2)),
    }
