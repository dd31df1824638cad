"""From a result to its run folder: predictions, metrics, the report and the final model."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from vfml import tracking
from vfml.datasets.tables import write_table
from vfml.evaluation.outcome import Outcome
from vfml.evaluation.predictions import score_columns
from vfml.evaluation.result import Result
from vfml.prediction.final import fit_final
from vfml.progress import say
from vfml.reporting import sections, wording
from vfml.reporting.page import Section, write_report
from vfml.reporting.style import styled
from vfml.store.files import plain, write_json
from vfml.store.keys import digest
from vfml.store.runs import FORMAT_VERSION, Run

Extra = Callable[[Result], Section | None]
"""A study's own addition to the report."""


def save(outcome: Outcome, folder: Path | str, *, extras: Sequence[Extra] = ()) -> Path:
    """Write a run folder as the command line does, and return the report's path."""
    settings: dict[str, Any] = {"model": outcome.name, "dataset": outcome.examples.cohort.name}
    if isinstance(outcome, Result):
        recipe = outcome.recipe
        settings |= {
            "estimator": repr(recipe.model),
            "cv": outcome.nested.cv,
            "search": recipe.search,
            "seed": recipe.seed,
        }
    run = Run(Path(folder), digest(outcome.data_key, outcome.scored.score, settings), Path(folder).name)
    write_config(run, settings)
    write_run(outcome, run, extras=extras)
    return run.folder / "report.html"


def write_config(run: Run, settings: Mapping[str, Any]) -> None:
    with run.stage() as scratch:
        text = yaml.safe_dump(plain(settings), sort_keys=False, allow_unicode=True)
        (scratch / "config.yaml").write_text(text, encoding="utf-8")


def write_run(
    outcome: Outcome, run: Run, *, extras: Sequence[Extra] = (), permutations: int = 0, model: str | None = None
) -> None:
    """Write everything, run the ``permutations`` that are still to do, and write the report again with their result."""
    with styled():
        head, tail = [sections.cohort(outcome), sections.performance(outcome)], [sections.confounders(outcome)]
        if isinstance(outcome, Result):
            with threadpool_limits(1), run.stage() as scratch:
                final, trials = fit_final(outcome)
                try:
                    final.save(scratch / "model")
                    tracking.describe_model(scratch / "model")
                except TypeError as error:
                    outcome.notes.append(
                        f"No model was saved, because it holds something that needs pickling ({error})."
                    )
                write_table(_folds(outcome), scratch / "folds.csv")
            more = [sections.features(outcome), sections.search(outcome, trials), *(extra(outcome) for extra in extras)]
            tail += [section for section in more if section]
        _publish(outcome, run, head, tail, permutations)
        if permutations and isinstance(outcome, Result):
            say(f"AUC {outcome.metrics['auc']}. Ready before the permutation test: {run.folder / 'report.html'}")
            _publish(outcome.permute(permutations, checkpoints=run.checkpoints), run, head, tail, 0)
    extractor = outcome.examples.extractor
    run.finish(
        task="classification" if isinstance(outcome, Result) else "external",
        model=model or outcome.name,
        features=extractor.name if extractor else "table",
        dataset=outcome.examples.cohort.name,
        data_key=outcome.data_key,
        summary=wording.summary(outcome),
    )


def _publish(outcome: Outcome, run: Run, head: list[Section], tail: list[Section], pending: int) -> None:
    units = outcome.scored.units
    methods = Section("Methods", [wording.methods(outcome, pending)])
    page = [*head, sections.chance(outcome, pending), *tail, methods]
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "simulated": outcome.simulated,
        "finding": outcome.finding,
        "n_subjects": units.n_subjects,
        "classes": units.classes,
    }
    for key, value in (item for section in page for item in section.metrics.items()):
        metrics[key] = {**metrics[key], **value} if isinstance(metrics.get(key), Mapping) else value
    predictions = outcome.predictions
    if baseline := outcome.confounders.baseline:
        predictions = predictions.assign(
            **dict(zip(score_columns("confounder_score", units.classes), baseline.score.T, strict=True))
        )
    with run.stage() as scratch:
        write_table(predictions, scratch / "predictions.csv")
        write_json(scratch / "metrics.json", metrics)
        if outcome.permutations:
            (scratch / "tables").mkdir()
            write_table(pd.DataFrame({"auc": outcome.permutations.null}), scratch / "tables" / "null_distribution.csv")
        title = f"{run.name} on {outcome.examples.cohort.name}"
        lead = wording.finding(outcome, testing=pending > 0)
        write_report(scratch / "report.html", title, lead, page, simulated=outcome.simulated)


def _folds(result: Result) -> pd.DataFrame:
    """Who trained and who was tested in each outer fold, so that anyone can repeat the split."""
    folds, known = result.folds, result.units.table
    fold, unit = np.nonzero(folds.train | folds.test)
    table = known.iloc[unit][known.columns.intersection(["subject", "session", result.units.by])].reset_index(drop=True)
    return table.assign(
        repeat=folds.repeat[fold], fold=folds.number[fold], role=np.where(folds.test[fold, unit], "test", "train")
    )
