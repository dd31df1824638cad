"""The sections of a classifier's report."""

from collections import Counter

import numpy as np
import pandas as pd

from vfml.evaluation.assessment import Assessment
from vfml.evaluation.description import class_table
from vfml.evaluation.importance import TOP, Importance
from vfml.evaluation.matching import matched_in_words
from vfml.evaluation.metrics import NAMES, by_subgroup
from vfml.evaluation.result import Result
from vfml.reporting import figures
from vfml.reporting.page import Plot, Section, Table
from vfml.reporting.wording import listed, p_value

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
    if left_out := examples.cohort.left_out:
        remarks.append(f"Columns not used as features: {listed(f'{name} ({why})' for name, why in left_out.items())}.")
    by_class = {name: (excluded["label"] == name).sum() for name in units.classes}
    return Section("Who was included", [" ".join(remarks), *tables], {"excluded": by_class})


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
        Plot(figures.roc(held_out, assessment.confounders.baseline), f"ROC curve of held-out {noun}s.", "roc"),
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
    found, title = assessment.confounders, "Could something else explain it?"
    metrics = {
        "auc": found.auc,
        "matched_auc": found.matched_auc,
        "n_comparisons": found.n_comparisons,
        "baseline_matched_auc": found.baseline_matched_auc,
        "voice_advantage": found.advantage,
        "each": found.singly.to_dict(),
    }
    if found.baseline is None:
        text = "No age, sex, device or recording condition varies here. Add those columns to have them checked."
        return Section(title, [text], {"confounders": metrics})
    matched = bool(np.isfinite(found.matched_auc.value))
    rows = [["All", str(assessment.metrics["auc"]), str(found.auc), "" if matched else str(found.advantage)]]
    if matched:
        rows.append(
            [
                f"Matched ({found.n_comparisons:,})",
                str(found.matched_auc),
                str(found.baseline_matched_auc),
                str(found.advantage),
            ]
        )
        caption = f"Matched comparisons are those {matched_in_words(found.matched_on)}."
    elif found.matched_on:
        caption = f"There are too few comparisons {matched_in_words(found.matched_on)} for a matched AUC "
        caption += f"({found.n_comparisons})."
    else:
        caption = "A matched AUC needs the columns age or sex."
    if not found.informative:
        verdict = "What needs no voice does not tell these classes apart."
    else:
        does = "does better" if found.voice_adds else "is not shown to do better"
        verdict = (
            f"The classes differ in {listed(found.suspects)}. The voice model {does} than a model that hears no voice."
        )
    comparison = pd.DataFrame(rows, columns=["Comparisons", "Voice AUC", "Confounder AUC", "Paired difference"])
    each = pd.DataFrame({"Covariate": found.singly.index, "AUC on its own": found.singly.to_numpy()})
    blocks: list[str | Table] = [
        verdict,
        Table(comparison, caption, "confounders"),
        Table(each, "In whichever direction is above 0.5."),
    ]
    return Section(title, blocks, {"confounders": metrics})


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
