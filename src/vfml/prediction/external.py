"""External validation: a finished model, unchanged, on a cohort that it has never seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from vfml.datasets.cohort import Cohort
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.evaluation.confounders import Confounders
from vfml.evaluation.outcome import Outcome
from vfml.evaluation.permutation import shuffle_test
from vfml.evaluation.predictions import Predictions
from vfml.evaluation.result import confounders_of
from vfml.evaluation.splits import CV
from vfml.evaluation.units import Units
from vfml.prediction.apply import examples_for
from vfml.prediction.model import Model


@dataclass(eq=False, kw_only=True)
class External(Outcome):
    model: Model
    seed: int = 0

    @cached_property
    def scored(self) -> Predictions:
        units, by = Units.of(self.examples), self.model.by
        recordings = self.examples.cohort.recordings.reindex(columns=[by or "stratum"])
        strata = recordings.iloc[:, 0].groupby(units.of_recording).first()
        unit = units.of_recording.reindex(self.examples.features.index).to_numpy()
        return Predictions(units, np.zeros(len(units), int), *self.model.scores(self.examples.features, unit, strata))

    @cached_property
    def confounders(self) -> Confounders:
        """The baseline is cross-validated within this cohort, which if anything favours it."""
        return confounders_of(self, CV(), self.seed)

    @property
    def simulated(self) -> bool:
        return super().simulated or self.model.simulated


def validate(
    model: Model | Path | str,
    cohort: Cohort,
    *,
    permutations: int | None = None,
    seed: int = 0,
    cache: Path | None = None,
    engine: Engine | None = None,
) -> External:
    """Test ``model``, or that of a run's folder, on ``cohort``. Recordings that it was trained on stop the test."""
    model = model if isinstance(model, Model) else Model.load(model)
    cohort, notes = _same_classes(model, cohort)
    examples = examples_for(model, cohort, cache, engine)
    trained_on = set(model.fingerprints)
    subjects = cohort.recordings["subject"]
    if seen := [id_ for id_, keys in examples.fingerprints.items() if trained_on.intersection(keys)]:
        raise InputError(
            *(
                f"{cohort.name}: '{id_}' (subject '{subjects[id_]}') is also in the training cohort. "
                "Remove all of that subject's recordings from one of the two."
                for id_ in seen
            )
        )
    outcome = External(examples=examples, name=model.name, notes=notes, model=model, seed=seed)
    if permutations != 0:
        outcome.permutations = shuffle_test(outcome.scored.units, outcome.scored.score, permutations or 999, seed)
    flags = model.predict(examples)["flags"].str.split("; ").explode()
    for flag, count in flags[flags != ""].value_counts().items():
        notes.append(f"Unlike the training data: {flag} ({count} of {len(examples.cohort.recordings)} recordings).")
    return outcome


def _same_classes(model: Model, cohort: Cohort) -> tuple[Cohort, list[str]]:
    """The cohort with its classes in the model's order: by name, or else positive for positive."""
    own = {name.casefold(): name for name in cohort.classes}
    if own.keys() == {name.casefold() for name in model.classes}:
        return replace(cohort, classes=tuple(own[name.casefold()] for name in model.classes)), []
    if len(own) == len(model.classes) == 2:
        return cohort, [f"This cohort's '{cohort.classes[1]}' stands for the model's '{model.classes[1]}'."]
    raise InputError(
        f"The model knows the classes {', '.join(model.classes)}, and '{cohort.name}' has {', '.join(cohort.classes)}. "
        "Use the same labels, or name the positive class with dataset.positive."
    )
