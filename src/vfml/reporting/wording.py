"""A result in words: the finding, the terminal's summary, and a methods paragraph made from the actual settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vfml import __version__
from vfml.datasets.simulation import SIMULATED
from vfml.evaluation.assessment import Assessment
from vfml.evaluation.matching import matched_in_words
from vfml.evaluation.permutation import Permutations
from vfml.evaluation.result import Result
from vfml.stats.intervals import DRAWS, WIDENING

_SEARCHES = {
    "grid": "a grid search",
    "random": "a random search",
    "tpe": "a tree-structured Parzen estimator",
    "ffa": "the farmland fertility algorithm",
}
_STEPS = {
    "RankTest": "ranked by the Mann-Whitney statistic",
    "ForestElimination": "ranked by recursive elimination with a random forest",
}


def listed(items: Iterable[str], last: str = "and") -> str:
    *first, final = items
    return f"{', '.join(first)} {last} {final}" if first else final


def p_value(test: Permutations) -> str:
    floor = f", the smallest that {test.n} permutations can give" if test.at_floor else ""
    early = f", stopped early after {test.n} of {test.planned} permutations" if test.n < test.planned else ""
    return f"p = {test.p:.2g}{floor}{early}" if test.p > 0.1 else f"p = {test.p:.3g}{floor}"


def finding(assessment: Assessment, *, testing: bool = False) -> list[str]:
    """The opening sentence, then the figures behind it. ``testing`` says that the permutation test is still to come."""
    groups, confounders, test = assessment.units.target.contrast, assessment.confounders, assessment.permutations
    suspects = confounders.suspects if confounders.informative else []
    explains = f"{listed(suspects)} {'explains' if len(suspects) == 1 else 'explain'}" if suspects else ""
    if assessment.finding == "voice":
        beyond = f", beyond what {explains}." if suspects else "."
        opening = f"Voice separates {groups} in this cohort{beyond}"
    elif assessment.finding == "confounded":
        opening = f"The model separates {groups}, but {explains} the result: the voice is not shown to add anything."
    elif assessment.finding == "no_evidence" and test and test.at_floor:
        opening = f"There is no evidence yet that voice separates {groups}: {test.n} permutations are too few to tell."
    elif assessment.finding == "no_evidence":
        opening = f"There is no evidence that voice separates {groups} in this cohort."
    else:
        state = "has not finished" if testing else "was skipped"
        opening = f"Whether voice separates {groups} is untested: the permutation test {state}."
        if confounders.explain_result and assessment.metrics["auc"].value > 0.55:
            opening += f" So far, {explains} the result as well as the voice does."
    tested = f" (permutation {p_value(test)})" if test else ""
    auc, count = assessment.metrics["auc"], assessment.units.n_subjects
    evidence = (
        f"On {count} held-out subjects the {assessment.name} reached an AUC of {auc.value:.2f}, "
        f"95% interval {auc.low:.2f} to {auc.high:.2f}{tested}."
    )
    if confounders.baseline is None:
        evidence += " The cohort gives no age, sex or recording conditions, so confounding could not be checked."
    else:
        evidence += f" A model on {listed(confounders.singly.index)} alone reached {confounders.auc.value:.2f}."
        if np.isfinite(confounders.matched_auc.value):
            evidence += (
                f" Between subjects matched on {listed(confounders.matched_on)}, the voice reached "
                f"{confounders.matched_auc.value:.2f} against that model's "
                f"{confounders.baseline_matched_auc.value:.2f}."
            )
    return [opening, evidence, *assessment.notes]


def summary(assessment: Assessment) -> list[str]:
    units, metrics, confounders = assessment.units, assessment.metrics, assessment.confounders
    counts = units.table.groupby("label")["subject"].nunique()
    rows = {
        "Subjects": ", ".join(f"{name}: {counts[name]}" for name in reversed(units.classes)),
        "Excluded recordings": len(assessment.examples.excluded) or None,
        "AUC (95% interval)": metrics["auc"],
        "Sensitivity": metrics["sensitivity"],
        "Specificity": metrics["specificity"],
        "F1": metrics["f1"],
        "Brier score": metrics["brier"],
        "Permutation test": p_value(assessment.permutations) if assessment.permutations else "skipped",
        "Confounders alone, AUC": confounders.auc if confounders.baseline else "none given",
        "Matched AUC": confounders.matched_auc if np.isfinite(confounders.matched_auc.value) else None,
    }
    table = [f"  {name:<24}{value}" for name, value in rows.items() if value is not None]
    banner = [SIMULATED] if assessment.simulated else []
    return [*banner, finding(assessment)[0], *table, *assessment.notes]


def methods(assessment: Assessment, planned: int = 0) -> str:
    units, examples = assessment.units, assessment.examples
    counts = units.table.groupby("label")["subject"].nunique()
    noun = "recordings" if examples.extractor else "rows of features"
    if examples.cohort.simulated:
        noun = f"simulated {noun}"
    parts = [
        f"We analysed {len(examples.cohort.recordings)} {noun} from "
        f"{units.n_subjects} subjects ({', '.join(f'{name}: {counts[name]}' for name in reversed(units.classes))})"
        + (f", after excluding {len(examples.excluded)}." if len(examples.excluded) else "."),
        examples.extractor.describe() if examples.extractor else "",
    ]
    if isinstance(assessment, Result):
        parts += _protocol(assessment)
    else:
        parts.append(f"The {assessment.name}, fitted and calibrated on another cohort, was applied without any change.")
    resampled = "pairs" if units.paired else "subjects"
    parts.append(
        f"The 95% intervals come from {DRAWS:,} bootstrap samples of {resampled}, "
        f"widened by a factor of {WIDENING} to allow for the training sample."
    )
    if test := assessment.permutations:
        refit = ", repeating all fitting and tuning each time" if isinstance(assessment, Result) else ""
        early = (
            f" (of {test.planned} planned, by Besag and Clifford's sequential rule)" if test.n < test.planned else ""
        )
        parts.append(f"The AUC was tested against {test.n} permutations{early}, with {test.scheme}{refit}.")
    elif not planned:
        parts.append("No permutation test was run.")
    confounders = assessment.confounders
    if confounders.baseline is not None:
        folds = "on the same folds" if isinstance(assessment, Result) else "cross-validated within this cohort"
        parts.append(
            f"A logistic regression on {listed(confounders.singly.index)}, {folds}, served as a baseline without voice."
        )
    if np.isfinite(confounders.matched_auc.value):
        parts.append(
            f"The matched AUC counts only the {confounders.n_comparisons:,} comparisons "
            f"{matched_in_words(confounders.matched_on)}."
        )
    parts.append(
        f"The analysis used vfml {__version__}"
        + (f" with seed {assessment.recipe.seed}." if isinstance(assessment, Result) else ".")
    )
    return " ".join(part for part in parts if part)


def _protocol(result: Result) -> list[str]:
    units, cv, recipe, tuner = result.units, result.nested.cv, result.recipe, result.nested.tuner
    scheme = {
        "loso": "leave-one-subject-out cross-validation",
        "leave_pair_out": "leave-one-pair-out cross-validation"
        + ("" if units.paired else f" on {cv.folds} randomly formed sets"),
        "kfold": f"stratified {cv.folds}-fold cross-validation, grouped by {'pair' if units.paired else 'subject'}",
    }[cv.scheme]
    repeats = f", repeated {cv.repeats} times with each {units.noun}'s scores averaged" if cv.repeats > 1 else ""
    separate = f", separately for each {units.by}," if units.by else ""
    scaled = (
        "imputed by the mean and standardised" if getattr(recipe.model, "standardize", True) else "imputed by the mean"
    )
    count = "" if recipe.prepare else f"{result.nested.X.shape[1]:,} "
    steps = dict(recipe.select)
    ranking = [
        _STEPS.get(type(step).__name__, f"passed through {type(step).__name__}")
        for name, step in steps.items()
        if name != "keep"
    ]
    kept = ""
    if "keep" in steps:
        kept = "; the best were kept" if "keep__k" in tuner.space else f"; the best {steps['keep'].k} were kept"
    parts = [
        f"The {result.name} was evaluated{separate} by {scheme}{repeats}.",
        "Every training set had the same class counts (Austin, Pe'er and Korem 2025), "
        "and every subject the same weight.",
        f"Within each training set, the {count}features were {listed([scaled, *ranking], 'and then')}{kept}.",
    ]
    inner = f"{cv.inner_folds} inner folds, grouped in the same way"
    if tuner.trials > 1:
        search = _SEARCHES.get(recipe.search.name, recipe.search.name.rpartition(".")[2])
        space = listed(f"{name.replace('__', ' ')} ({_values(values)})" for name, values in tuner.space.items())
        parts.append(
            f"We tuned {space} for {recipe.search.metric.upper()} by {search} of {tuner.trials} candidates on {inner}."
        )
        inner = "those inner folds"
    row = result.examples.rows if result.examples.extractor else "row"
    rule = (
        f"the share of its {row}s assigned to the positive class"
        if recipe.score == "vote"
        else f"the mean decision value of its {row}s"
    )
    parts.append(
        f"A {units.noun}'s score was {rule}. Platt calibration and the decision threshold were learned on {inner}."
    )
    return parts


def _values(values: Any) -> str:
    if isinstance(values, Mapping):
        return f"{values['low']:g} to {values['high']:g}"
    return ", ".join(map(str, values))
