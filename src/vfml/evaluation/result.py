"""One validated study: the entry point ``evaluate``, and its ``Result``."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from vfml.datasets.cohort import Cohort
from vfml.engine import Engine
from vfml.errors import InputError, suggest
from vfml.evaluation.calibration import Calibration, decide
from vfml.evaluation.confounders import Confounders, covariates
from vfml.evaluation.leaks import table_faults
from vfml.evaluation.nested import FoldScores, Nested, pooled
from vfml.evaluation.outcome import Outcome
from vfml.evaluation.permutation import permutation_test
from vfml.evaluation.predictions import Predictions
from vfml.evaluation.recipe import Recipe
from vfml.evaluation.splits import CV, Folds
from vfml.evaluation.units import LEAST_PER_CLASS, Units
from vfml.features.base import Examples
from vfml.features.extraction import extract
from vfml.models.catalogue import check_features, make_model, model_name
from vfml.models.lasso import Lasso
from vfml.search.tuning import Search
from vfml.stats.ranks import macro_auc
from vfml.store.files import load_arrays, save_arrays


@dataclass(eq=False, kw_only=True)
class Result(Outcome):
    """Out-of-fold predictions of one model on one cohort. Metrics and the confounder baseline follow on first use."""

    nested: Nested
    folds: Folds
    scores: FoldScores
    engine: Engine
    seconds: float = 0.0

    @property
    def units(self) -> Units:
        return self.nested.units

    @property
    def recipe(self) -> Recipe:
        return self.nested.recipe

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.fit(self.scores.inner, self.units.y, self.folds.train * self.units.weights)

    @cached_property
    def scored(self) -> Predictions:
        """The predictions as arrays."""
        probability, evidence = (pooled(values, self.folds) for values in self.calibration.apply(self.scores.outer))
        fold = self.folds.number[self.folds.test.argmax(axis=0)]
        return Predictions(self.units, fold, pooled(self.scores.outer, self.folds), probability, decide(evidence))

    @property
    def auc(self) -> float:
        return float(macro_auc(pooled(self.scores.outer, self.folds), self.units.y, self.units.weights))

    @cached_property
    def confounders(self) -> Confounders:
        return confounders_of(self, self.nested.cv, self.recipe.seed)

    def permute(self, count: int | None = None, *, checkpoints: Path | None = None) -> "Result":
        """Run the permutation test: by default 999 permutations for the LASSO and 199 for other models."""
        count = planned_permutations(self.recipe.model, count)
        if count:
            self.permutations = permutation_test(
                self.nested, self.auc, count, self.engine, checkpoints=checkpoints, seconds_each=max(self.seconds, 1e-3)
            )
        return self

    def rerun(self, model: Any = None, *, examples: Examples | None = None, **changes: Any) -> "Result":
        """Another model or feature set under the same protocol, without permutations. ``changes`` go to ``evaluate``.

        The folds are the same as long as the subjects and labels are. Another model takes its own search space.
        """
        recipe = self.recipe
        search = recipe.search if model is None else replace(recipe.search, space=None, fixed=())
        cv = self.nested.cv if self.nested.cv.scheme == "kfold" else replace(self.nested.cv, folds=None)
        same = {"cv": cv, "search": search, "select": recipe.select, "by": self.units.by, "score": recipe.score}
        options = {**same, "seed": recipe.seed, "engine": self.engine, "permutations": 0, **changes}
        return evaluate(examples or self.examples, recipe.model if model is None else model, **options)


def planned_permutations(model: Any, count: int | None) -> int:
    if count is not None and count < 0:
        raise InputError(f"permutations is {count}. Give 0 to skip the test, or a number such as 199.")
    return count if count is not None else 999 if isinstance(model, Lasso) else 199


def evaluate(
    data: Examples | Cohort,
    model: Any = "svm",
    *,
    cv: CV | str = "auto",
    search: Search | str = "grid",
    select: Sequence[tuple[str, Any]] = (),
    by: str | None = None,
    score: str = "mean",
    permutations: int | None = None,
    seed: int = 0,
    engine: Engine | None = None,
    checkpoints: Path | None = None,
) -> Result:
    """Validate ``model``, a name or any scikit-learn classifier, with the subject as the unit throughout.

    ``select`` holds named transformers to fit before the model, such as ``by_rank(20)``. ``by`` names a column whose
    values get separate models. ``checkpoints`` is a folder, of this very study, in which to keep finished work.
    """
    examples = data if isinstance(data, Examples) else extract(data)
    estimator = make_model(model) if isinstance(model, str) else model
    check_features(estimator, examples.extractor.name if examples.extractor else "table")
    planned = planned_permutations(estimator, permutations)
    units, notes = checked_units(examples, by)
    recipe = Recipe(
        estimator,
        select or (),
        Search(search) if isinstance(search, str) else search,
        score,
        examples.extractor.learned_steps() if examples.extractor else (),
        seed,
    )
    X = np.ascontiguousarray(examples.features.to_numpy(float)[units.order])
    nested = Nested(X, examples.features.columns, units, recipe, CV(cv) if isinstance(cv, str) else cv)
    result = _cross_validate(examples, nested, engine or Engine(), model_name(estimator), checkpoints)
    result.notes = notes
    return result.permute(planned, checkpoints=checkpoints)


def checked_units(examples: Examples, by: str | None = None) -> tuple[Units, list[str]]:
    """The units to score, once the cohort has passed the checks for leaks, and notes on what could not be done."""
    cohort, notes = examples.cohort, []
    units = Units.of(examples)
    if faults := table_faults(examples, units):
        raise InputError(*faults)
    if by and by not in ("sex", "device") and by not in cohort.recordings:
        raise InputError(f"by={by} names no column of '{cohort.name}'. {suggest(by, cohort.recordings.columns)}")
    if by and not cohort.has(by):
        notes.append(f"One model serves everyone, because the cohort does not give {by}.")
    elif by and cohort.recordings[by].replace("", np.nan).isna().any():
        notes.append(f"One model serves everyone, because {by} is missing for some recordings.")
    elif by and (separate := Units.of(examples, by)).smallest_class >= LEAST_PER_CLASS:
        units = separate
    elif by:
        notes.append(f"One model serves everyone, because some {by} has under {LEAST_PER_CLASS} subjects of a class.")
    return units, notes


def confounders_of(outcome: Outcome, cv: CV, seed: int) -> Confounders:
    """The baseline is a lightly penalised logistic regression on one row of covariates per unit."""
    table, baseline = covariates(outcome.examples, outcome.scored.units), None
    if not table.empty:
        units = replace(outcome.scored.units, order=np.arange(len(table)), sizes=np.ones(len(table), int))
        nested = Nested(
            table.to_numpy(), table.columns, units, Recipe(Lasso(0.005), search=Search("none"), seed=seed), cv
        )
        baseline = _cross_validate(outcome.examples, nested, Engine(1), "the confounder model", None).scored
    return Confounders.of(outcome.scored, baseline, table)


def _cross_validate(examples: Examples, nested: Nested, engine: Engine, name: str, checkpoints: Path | None) -> Result:
    folds = nested.split(nested.units.y)
    chunks = list(enumerate(nested.chunks(folds)))
    label = f"Fitting {name}"
    parts, seconds = zip(
        *engine.map(partial(_fit_chunk, nested, checkpoints), chunks, label=label, threads=nested.threads), strict=True
    )
    scores = FoldScores.joined(parts)
    return Result(
        examples=examples, name=name, nested=nested, folds=folds, scores=scores, engine=engine, seconds=sum(seconds)
    )


def _fit_chunk(nested: Nested, checkpoints: Path | None, job: tuple[int, Folds]) -> tuple[FoldScores, float]:
    entry = checkpoints and checkpoints / f"folds-{job[0]}.arrays"
    if entry and (saved := load_arrays(entry)):
        return FoldScores(saved[0]["outer"], saved[0]["inner"], **saved[1]["choices"]), saved[1]["seconds"]
    start = time.perf_counter()
    scores = nested.fit(nested.units.y, job[1])
    seconds = time.perf_counter() - start
    if entry and seconds > 0.2:
        choices = {"chosen": scores.chosen, "trials": scores.trials, "weights": scores.weights}
        save_arrays(entry, {"outer": scores.outer, "inner": scores.inner}, {"choices": choices, "seconds": seconds})
    return scores, seconds
