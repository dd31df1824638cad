"""Nested fitting: from labels to out-of-fold scores. The observed labels and every permutation take this same path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vfml.evaluation.recipe import Recipe, row_scores, transform, votes
from vfml.evaluation.splits import CV, Folds, TooFewSubjects
from vfml.evaluation.units import Units
from vfml.models.batch import Batch, Moments, against_rest
from vfml.search.tuning import Params, choose, same_params
from vfml.stats.ranks import best_mcc, macro_auc

_BATCH_CELLS = 30_000_000  # fits x rows in one batch


@dataclass(eq=False)
class FoldScores:
    """What some outer folds gave. Score arrays are (folds, units, columns), with 0 where a unit was not scored."""

    outer: np.ndarray
    inner: np.ndarray
    """The chosen candidate's scores for the fold's own training units, each from an inner model that never saw it."""
    chosen: list[Params]
    trials: list[list[tuple[Params, float]]]
    weights: list[dict[str, Any] | None] = field(default_factory=list)
    """Per fold, if the model has feature weights: their ``kind``, ``names`` and ``values``."""

    @classmethod
    def joined(cls, parts: Sequence["FoldScores"]) -> "FoldScores":
        return cls(
            np.concatenate([part.outer for part in parts]),
            np.concatenate([part.inner for part in parts]),
            [item for part in parts for item in part.chosen],
            [item for part in parts for item in part.trials],
            [item for part in parts for item in part.weights],
        )


class Nested:
    """One recipe on one matrix, whose rows are sorted by unit. It pickles without its derived state."""

    def __init__(self, X: np.ndarray, names: Sequence[str], units: Units, recipe: Recipe, cv: CV) -> None:
        self.X, self.names, self.units, self.recipe, self.cv = X, list(names), units, recipe, cv.resolve(units)
        self.tuner = recipe.tuner()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("many", "moments")}

    @cached_property
    def many(self) -> Any:
        """The model's way to fit many folds at once, if it has one and no other step stands in the way."""
        recipe = self.recipe
        if recipe.select or recipe.prepare or not hasattr(recipe.model, "fit_many"):
            return None
        return recipe.seeded(recipe.model).fit_many(self.X)

    @cached_property
    def moments(self) -> Moments:
        return getattr(self.many, "moments", None) or Moments(self.X)

    @property
    def threads(self) -> bool:
        return self.many is not None and bool(self.many.threads)

    def split(self, y: np.ndarray) -> Folds:
        return self.cv.split(self.units, y, self.recipe.seed)

    def chunks(self, folds: Folds) -> list[Folds]:
        """The folds in batches. Their size follows from the data alone, so that results do not depend on the engine."""
        size = 1
        if self.many is not None:
            size = max(1, _BATCH_CELLS // (len(self.X) * self.cv.inner_folds * len(self.tuner.candidates)))
            size = min(size, getattr(self.many, "folds_at_once", size))
        return [folds[start : start + size] for start in range(0, len(folds), size)]

    def auc(self, y: np.ndarray) -> float:
        """The pooled AUC under these labels; NaN if they cannot be split."""
        try:
            folds = self.split(y)
        except TooFewSubjects:
            return np.nan
        outer = np.concatenate([self.fit(y, chunk, observed=False).outer for chunk in self.chunks(folds)])
        return float(macro_auc(pooled(outer, folds), y, self.units.weights))

    def fit(self, y: np.ndarray, folds: Folds, *, observed: bool = True) -> FoldScores:
        """Tune and fit these folds. Only ``observed`` labels need inner scores to calibrate on, and feature weights."""
        fitter = _Looped(self, y, folds) if self.many is None else _Batched(self, y, folds)
        shape = (len(folds), len(self.units), len(against_rest(y)))
        result = FoldScores(np.zeros(shape), np.zeros(shape), [self.tuner.default] * len(folds), [])
        if observed or self.tuner.trials > 1:
            self._tune(fitter, y, folds, result)
        result.weights = [None] * len(folds)
        for params, own in same_params(result.chosen) if folds.test.any() else []:
            result.outer[own] = fitter.scores(own, folds.train[own, None], folds.test[own, None], [params], False)[0]
            for fold, weights in zip(own, fitter.weights(own, params) if observed else [], strict=False):
                result.weights[fold] = weights
        return result

    def _tune(self, fitter: "_Looped | _Batched", y: np.ndarray, folds: Folds, result: FoldScores) -> None:
        seen: list[list[np.ndarray]] = [[] for _ in range(len(folds))]

        def objective(own: np.ndarray, candidates: list[Params]) -> np.ndarray:
            scores = fitter.scores(own, folds.inner_train[own], folds.inner_test[own], candidates, True)
            for place, fold in enumerate(own):
                seen[fold].extend(scores[:, place])
            weights = folds.train[own] * self.units.weights
            if self.tuner.search.metric == "auc":
                return macro_auc(scores, y, weights)
            return np.mean(
                [best_mcc(scores[..., k], own > 0, weights) for k, own in enumerate(against_rest(y))], axis=0
            )

        tried, values = self.tuner.run(objective, len(folds))
        for fold, trial in enumerate(choose(values, self.units.smallest_class)):
            result.inner[fold], result.chosen[fold] = seen[fold][trial], tried[fold][trial]
            result.trials.append(list(zip(tried[fold], values[:, fold].tolist(), strict=True)))


def pooled(values: np.ndarray, folds: Folds) -> np.ndarray:
    """(units, columns): each unit's value from the fold that held it out, averaged over repeats."""
    # Rounding lets scores tie that differ only by the order in which equal numbers were summed.
    return ((values * folds.test[..., None]).sum(axis=0) / folds.test.sum(axis=0)[:, None]).round(10)


class _Batched:
    """Scores through the model's ``fit_many``."""

    def __init__(self, nested: Nested, y: np.ndarray, folds: Folds) -> None:
        self.nested, self.y, self.folds = nested, y, folds
        self.labellings = against_rest(np.repeat(y, nested.units.sizes))
        self.scaling = nested.moments.scaling(nested.units.training_weights(folds.train, y))

    def scores(
        self, own: np.ndarray, train: np.ndarray, test: np.ndarray, candidates: list[Params], tuning: bool
    ) -> np.ndarray:
        """(candidates, folds, units, columns). Masks are (folds, splits, units) and test a unit at most once."""
        batches = self.batches(own, train, test, tuning)
        rows = np.stack([self.nested.many.decide(batch, candidates) for batch in batches], axis=-1)
        rows = rows.reshape(len(candidates), *train.shape[:2], *rows.shape[2:])
        tested = batches[0].tested.reshape(*train.shape[:2], -1)
        merged = np.take_along_axis(rows, tested.argmax(axis=1)[None, :, None, :, None], axis=2)[:, :, 0]
        scores = self.nested.units.mean(votes(merged) if self.nested.recipe.score == "vote" else merged, axis=2)
        return np.where(test[..., None].any(axis=1), scores, 0.0).round(10)

    def weights(self, own: np.ndarray, params: Params) -> list[dict[str, Any]]:
        if len(self.labellings) > 1 or not hasattr(self.nested.many, "coefficients"):
            return []
        (batch,) = self.batches(own, self.folds.train[own, None], self.folds.test[own, None], False)
        solved = self.nested.many.coefficients(batch, params)
        return [{"kind": "coefficient", "names": self.nested.names, "values": row[1:]} for row in solved]

    def batches(self, own: np.ndarray, train: np.ndarray, test: np.ndarray, tuning: bool) -> list[Batch]:
        units, splits = self.nested.units, train.shape[1]
        weights = units.training_weights(train.reshape(-1, len(units)), self.y)
        tested = np.repeat(test.reshape(-1, len(units)), units.sizes, axis=1)
        fold = np.repeat(own, splits)
        alike = self.folds.stratum[fold] * splits + (
            np.tile(np.arange(splits), len(own)) if self.folds.overlapping else 0
        )
        return [Batch(y, weights, tested, fold, self.scaling, alike, tuning) for y in self.labellings]


class _Looped:
    """Scores of one outer fold by cloning and fitting, for any scikit-learn estimator."""

    def __init__(self, nested: Nested, y: np.ndarray, folds: Folds) -> None:
        self.nested, self.y = nested, y
        units = nested.units
        self.labels, self.subject = np.repeat(y, units.sizes), np.repeat(units.subject, units.sizes)
        (weights,) = units.training_weights(folds.train, y)
        rows = weights > 0
        self.label_free = nested.recipe.fit_label_free(nested.X[rows], weights[rows], self.subject[rows])
        self.X = transform(self.label_free, nested.X)
        self.memos: dict[bytes, dict[str, Any]] = {}
        self.last: list[Any] = []

    def fit(self, train: np.ndarray, params: Params) -> list[Any]:
        (weights,) = self.nested.units.training_weights(train[None], self.y)
        rows, memo = weights > 0, self.memos.setdefault(train.tobytes(), {})
        return self.nested.recipe.fit_supervised(
            self.X[rows], self.labels[rows], weights[rows], self.subject[rows], params, memo
        )

    def scores(
        self, own: np.ndarray, train: np.ndarray, test: np.ndarray, candidates: list[Params], tuning: bool
    ) -> np.ndarray:
        units = self.nested.units
        rows = np.zeros((len(candidates), len(self.X), len(against_rest(self.y))))
        for fitted, held in zip(train[0], test[0], strict=True):
            tested = np.repeat(held, units.sizes)
            for index, params in enumerate(candidates if held.any() else []):
                self.last = self.fit(fitted, params)
                rows[index, tested] = row_scores(self.last, self.X[tested], self.nested.recipe.score)
        return units.mean(rows, axis=1)[:, None].round(10)

    def weights(self, own: np.ndarray, params: Params) -> list[dict[str, Any]]:
        """Of the model that was fitted last."""
        model, names, steps = self.last[-1], self.nested.names, [*self.label_free, *self.last[:-1]]
        if not all(hasattr(step, "get_feature_names_out") for step in steps):
            return []
        for step in steps:
            names = list(step.get_feature_names_out(np.array(names, object)))
        if np.shape(getattr(model, "coef_", ())) == (1, len(names)):
            return [{"kind": "coefficient", "names": names, "values": model.coef_[0]}]
        if np.shape(getattr(model, "feature_importances_", ())) == (len(names),):
            return [{"kind": "importance", "names": names, "values": model.feature_importances_}]
        return (
            [{"kind": "selection", "names": names, "values": np.ones(len(names))}] if self.nested.recipe.select else []
        )


def fit_whole(nested: Nested, fold: Folds, params: Params) -> list[Any]:
    """The plainly fitted steps of one fold, from raw features to the model."""
    fitter = _Looped(nested, nested.units.y, fold)
    return [*fitter.label_free, *fitter.fit(fold.train[0], params)]


def held_out_rows(
    nested: Nested, folds: Folds, chosen: Sequence[Params]
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """For each fold of two classes: its test rows' labels and decision values, and the value between the classes."""
    units, start = nested.units, 0
    labels = np.repeat(units.y, units.sizes)
    for chunk in nested.chunks(folds):
        tested, params = np.repeat(chunk.test, units.sizes, axis=1), chosen[start : start + len(chunk)]
        start += len(chunk)
        if nested.many is None:
            steps = fit_whole(nested, chunk, params[0])
            boundary = 0.0 if hasattr(steps[-1], "decision_function") else 0.5
            yield labels[tested[0]], row_scores(steps, nested.X[tested[0]], "mean")[:, 0], boundary
            continue
        fitter = _Batched(nested, units.y, chunk)
        for candidate, own in same_params(params):
            (batch,) = fitter.batches(own, chunk.train[own, None], chunk.test[own, None], False)
            for scores, rows in zip(nested.many.decide(batch, [candidate])[0], batch.tested, strict=True):
                yield labels[rows], scores[rows], 0.0
