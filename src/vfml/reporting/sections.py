"""The sections of a classifier's report."""

from collections import Counter

import numpy as np
import pandas as pd

from vfml.evaluation.assessment import Assessment
from vfml.evaluation.description import class_table, column_roles
from vfml.evaluation.importance import TOP, Importance
from vfml.evaluation.matching import Matching, matched_in_words
from vfml.evaluation.metrics import NAMES, by_subgroup
from vfml.evaluation.permutation import ALPHA
from vfml.evaluation.result import Result
from vfml.reporting import figures
from vfml.reporting.page import Plot, Section, Table
from vfml.reporting.wording import listed, p_value, subject_of

_STEADY_SHARE = 0.8
_WEIGHTS = {
    "coefficient": ("Coefficient, per SD of the feature", "A positive coefficient points to '{}'."),
    "importance": ("Share of the impurity reduction", "Importance has no direction."),
    "correlation": (
        "Correlation with the model's score",
        "This model has no weights to read, so the figure shows which features its score follows, "
        "within each training set.",
    ),
}


def cohort(assessment: Assessment) -> Section:
    examples, units, excluded = assessment.examples, assessment.units, assessment.examples.excluded
    remarks, tables = [], [Table(class_table(examples, assessment.covariates), name="cohort")]
    if len(units.classes) == 2:
        remarks.append(f"The positive class is '{units.classes[1]}'.")
    if units.changing:
        remarks.append(
            f"Labels change between visits, so {len(units)} sessions are scored; a subject can be in two classes."
        )
    if len(excluded):
        tables.append(
            Table(pd.crosstab(excluded["reason"], excluded["label"]).reset_index(names="Reason for exclusion"))
        )
        tables.append(Table(excluded.reset_index(names="recording"), "Excluded recordings.", "excluded", 10))
    else:
        remarks.append("No recording was excluded.")
    labels = examples.cohort.recordings["label"]
    notes = [(note, labels[id_]) for id_, item in examples.measured.items() if id_ in labels for note in item.notes]
    if notes:
        counts = pd.crosstab(*np.array(notes).T).reset_index(names="Note on an included recording")
        caption = "A measure that could not be taken is missing, and takes the training mean."
        tables.append(Table(counts, caption, "notes", 15))
    if missing := float(examples.features.isna().to_numpy().mean()):
        remarks.append(f"{100 * missing:.2g}% of the feature values are missing.")
    roles = [f"{role}: {names}." for role, names in column_roles(examples, assessment.covariates).items()]
    by_class = {name: (excluded["label"] == name).sum() for name in units.classes}
    return Section("Who was included", [" ".join(remarks), *tables, *roles], {"excluded": by_class})


def performance(assessment: Assessment) -> Section:
    held_out, metrics = assessment.held_out, assessment.metrics
    shown = [(NAMES[name], str(value)) for name, value in metrics.items() if np.isfinite(value.value)]
    confusion = pd.crosstab(assessment.predictions["label"], assessment.predictions["prediction"])
    order = held_out.units.classes[::-1]
    confusion = (
        confusion.reindex(index=order, columns=order, fill_value=0).add_prefix("Predicted ").reset_index(names="Truth")
    )
    noun, diagonal = held_out.units.noun, "Reliability diagram. On the diagonal, probabilities mean what they say."
    blocks: list[str | Table | Plot] = [
        Table(
            pd.DataFrame(shown, columns=["Metric", "Value (95% interval)"]),
            "A calibration slope of 1 and an intercept of 0 are ideal. The intervals cover the sampling of subjects, "
            "and not a change of clinic, microphone or population.",
            "metrics",
        ),
        Plot(
            figures.roc(held_out, assessment.confounders.no_voice, subject_of(assessment).short),
            f"ROC curve of held-out {noun}s.",
            "roc",
        ),
        Plot(figures.reliability(held_out), diagonal, "reliability"),
        Plot(figures.unit_scores(held_out), f"Each {noun}'s held-out score; predictions.csv lists them.", "scores"),
        Table(
            confusion, f"Confusion matrix of {noun}s, at thresholds that were set before they were seen.", "confusion"
        ),
    ]
    subgroups = by_subgroup(held_out, assessment.covariates.categories)
    rows = [
        {"Group": f"{column} {value}", "Subjects": found["n_subjects"]}
        | {NAMES[name]: str(found[name]) for name in ("auc", "sensitivity", "specificity", "brier")}
        for column, groups in subgroups.items()
        for value, found in groups.items()
    ]
    if rows:
        blocks.append(Table(pd.DataFrame(rows), "The same predictions, by subgroup.", "subgroups"))
    return Section("Performance", blocks, {**metrics, "subgroups": subgroups})


def chance(assessment: Assessment, planned: int) -> Section:
    title, test = "Could it be chance?", assessment.permutations
    if test is None:
        text = (
            f"The test of {planned} permutations has not finished. This page is rewritten when it does."
            if planned
            else "The permutation test was skipped."
        )
        return Section(title, [text], {"permutation": {"p": None, "n": 0}})
    text = (
        f"With {test.scheme}, {test.exceeded} of {test.n} permutations scored at least as well as the true labels: "
        f"{p_value(test)}."
    )
    if test.at_floor:
        text += " The true p may be lower; more permutations would tell."
    plot = Plot(
        figures.null_distribution(test),
        "The AUC when labels mean nothing, beside the observed one.",
        "null_distribution",
    )
    facts = {"p": test.p, "n": test.n, "planned": test.planned, "at_floor": test.at_floor, "scheme": test.scheme}
    return Section(title, [text, plot], {"permutation": facts})


def confounders(assessment: Assessment) -> Section:
    confounders, title = assessment.confounders, "Could something else explain it?"
    separation, subject = assessment.covariates.separation, subject_of(assessment)
    metrics = {
        "p": assessment.conditional_p,
        "auc": confounders.auc,
        "both_auc": confounders.both_auc,
        "gain": confounders.gain,
        "matched_auc": confounders.matched_auc,
        "n_comparisons": confounders.matching.count,
        "baseline_matched_auc": confounders.baseline_matched_auc,
        "each": separation.to_dict(),
    }
    if not confounders.checked:
        text = "No age, sex, device or recording condition varies here. Add those columns to have them checked."
        return Section(title, [text], {"confounders": metrics})
    if confounders.informative:
        verdict = f"The classes differ in {listed(confounders.suspects)}."
    else:
        verdict = "The covariates are not shown to tell these classes apart."
    if confounders.parted_by:
        verdict += f" They hardly overlap in {listed(confounders.parted_by)}, which leaves nothing to test."
    elif assessment.permutations:
        adds = "shown" if confounders.p <= ALPHA else "not shown"
        verdict += (
            f" Given all the covariates, {subject.short} {subject.is_} {adds} to add to them: p = {confounders.p:.3g}."
        )
    aucs = [confounders.auc, assessment.metrics["auc"], confounders.both_auc, confounders.gain]
    rows = [["All", *map(str, aucs)]]
    if confounders.matching.enough:
        matched = [confounders.baseline_matched_auc, confounders.matched_auc]
        rows.append([f"Matched ({confounders.matching.count:,})", *map(str, matched), "", ""])
    columns = ["Comparisons", "Covariates alone", f"{subject.short.capitalize()} alone", "Both", "Gain"]
    caption = "AUC with its 95% interval. Covariates that do worse than chance count as chance. "
    caption += _matching(confounders.matching)
    each = pd.DataFrame({"Covariate": separation.index, "AUC on its own": separation.to_numpy()})
    blocks: list[str | Table] = [
        verdict,
        Table(pd.DataFrame(rows, columns=columns), caption, "confounders"),
        Table(each, "In whichever direction is above 0.5."),
    ]
    return Section(title, blocks, {"confounders": metrics})


def _matching(matching: Matching) -> str:
    if matching.enough:
        return f"Matched comparisons are those {matched_in_words(matching.on)}."
    if matching.on:
        return f"There are too few comparisons {matched_in_words(matching.on)} for a matched AUC ({matching.count})."
    return "A matched AUC needs the columns age or sex."


def class_pairs(assessment: Assessment) -> Section | None:
    """With more than two classes, which of them differ."""
    if assessment.permutations is None or assessment.confounders.pairs.empty:
        return None
    pairs = assessment.confounders.pairs
    shown = pairs.assign(auc=pairs["auc"].map(str), differs=pairs["differs"].map({True: "yes", False: "no"}))
    shown.columns = ["Class", "Against", "AUC (95% interval)", "p given the covariates", "Shown to differ"]
    caption = (
        "The overall AUC is a mean of each class against the rest, which one distinct class can raise for all. A pair "
        "is shown to differ if its interval is above 0.5, and its p, with Holm's correction, is at most 0.05."
    )
    return Section(
        "Which classes differ", [Table(shown, caption, "class_pairs")], {"class_pairs": pairs.to_dict("records")}
    )


def features(result: Result) -> Section:
    importance, title = Importance.of(result), "Which features mattered"
    table, (label, meaning) = importance.table, _WEIGHTS[importance.kind]
    if table.empty:
        return Section(title, ["No fold's model used any feature."])
    folds = len(result.folds)
    steady = int((table[f"folds_in_top_{TOP}"] >= _STEADY_SHARE * folds).sum())
    text = (
        f"{meaning.format(result.units.classes[-1])} {steady} of the features are among the {TOP} strongest in at "
        f"least {_STEADY_SHARE:.0%} of the {folds} folds. Folds share most of their subjects, so they agree more than "
        "studies would."
    )
    plot = Plot(figures.feature_weights(table.head(15), label), "Mean over folds, and their range.", "features")
    return Section(title, [text, plot, Table(table, "", "features", TOP)])


def search(result: Result, trials: pd.DataFrame) -> Section | None:
    if result.nested.tuner.trials < 2:
        return None
    choices = Counter(
        ", ".join(
            f"{name} = {value:.3g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in params.items()
        )
        for params in result.fits.chosen
    )
    plot = figures.search_history(trials, result.recipe.search.metric)
    return Section(
        "Tuning",
        [
            "Each fold tunes on its own training subjects, and keeps the default unless a candidate beats it by "
            "half a standard error.",
            Table(pd.DataFrame(choices.most_common(), columns=["Settings chosen", "Folds"]), "", "chosen", 8),
            Plot(
                plot,
                "The search of the final model, on all subjects. These scores are optimistic, and are not results.",
                "search",
            ),
            Table(trials, "", "trials", 8),
        ],
    )
