"""Choosing hyperparameters inside each training fold, with Optuna's samplers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from vfml.errors import InputError, suggest
from vfml.search.space import Space, is_searchable

Params = Mapping[str, Any]
Objective = Callable[[np.ndarray, list[Params]], np.ndarray]
"""Takes fold numbers and candidates, and gives each candidate's inner score in each: (candidates, folds)."""

SAMPLERS = {
    "grid": "optuna.samplers.GridSampler",
    "random": "optuna.samplers.RandomSampler",
    "tpe": "optuna.samplers.TPESampler",
    "ffa": "vfml.search.ffa.FarmlandSampler",
}


@dataclass(frozen=True)
class Search:
    """``sampler`` is ``none``, ``grid``, ``random``, ``tpe``, ``ffa``, or the dotted path of an Optuna sampler's class.

    ``trials`` counts the candidates per fold, the configured model first; a grid is complete unless it is given.
    ``space`` replaces the model's own, and ``fixed`` names parameters to leave alone.
    """

    sampler: str = "grid"
    trials: int | None = None
    metric: str = "auc"
    space: Space | None = None
    fixed: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.sampler not in ("none", *SAMPLERS) and "." not in self.sampler:
            raise InputError(f"There is no search '{self.sampler}'. {suggest(self.sampler, ['none', *SAMPLERS])}")
        if self.metric not in ("auc", "mcc"):
            raise InputError(f"search.metric is '{self.metric}'. Choose auc or mcc.")
        if not isinstance(self.space or {}, Mapping):
            raise InputError(f"search.space is {self.space!r}. Write it like {{C:[1,10]}}.")
        for name, values in (self.space or {}).items():
            if not is_searchable(values):
                raise InputError(
                    f"search.space has {values!r} for '{name}'. Give a list of choices, or a range like "
                    "{low:0.1,high:10.0,log:true}, above 0 if it is logarithmic."
                )
        if self.trials is not None and self.trials < 1:
            raise InputError(f"search.trials is {self.trials}. Give 1 or more, or use search=none.")

    @property
    def name(self) -> str:
        return next((name for name, path in SAMPLERS.items() if path == self.sampler), self.sampler)


class Tuner:
    """A search bound to one model. Candidates that need no feedback are drawn once, for all folds and permutations."""

    def __init__(self, search: Search, space: Space, defaults: Params, seed: int) -> None:
        space = space if search.space is None else search.space
        for name in space.keys() - defaults.keys():
            raise InputError(f"search.space names '{name}', which the model does not have. {suggest(name, defaults)}")
        self.space = {name: values for name, values in space.items() if name.rpartition("__")[2] not in search.fixed}
        if search.name == "grid":
            grids = {
                name: values.get("grid") if isinstance(values, Mapping) else values
                for name, values in self.space.items()
            }
            self.space = {name: list(values) for name, values in grids.items() if values}
        if search.name == "none":
            self.space = {}
        self.search, self.seed = search, seed
        self.default: Params = {name: defaults[name] for name in self.space}
        self.adaptive = bool(self.space) and search.name not in ("grid", "random")
        self.candidates: list[Params] = [self.default]
        if self.space and not self.adaptive:
            self._draw()

    @property
    def trials(self) -> int:
        return (self.search.trials or 20) if self.adaptive else len(self.candidates)

    def run(self, objective: Objective, folds: int) -> tuple[list[list[Params]], np.ndarray]:
        """Each fold's candidates, and their scores (trials, folds), in the order in which ``objective`` saw them."""
        values = [objective(np.arange(folds), self.candidates)]
        tried = [list(self.candidates) for _ in range(folds)]
        studies = [self._study() for _ in range(folds)] if self.adaptive else []
        for _ in range(self.trials - len(self.candidates)):
            trials = [study.ask() for study in studies]
            asked = [self._suggest(trial) for trial in trials]
            row = np.empty(folds)
            for params, own in same_params(asked):
                row[own] = objective(own, [params])[0]
            for fold, study in enumerate(studies):
                study.tell(trials[fold], float(np.nan_to_num(row[fold])))
                tried[fold].append(asked[fold])
            values.append(row[None])
        return tried, np.vstack(values)

    def _draw(self) -> None:
        def collect(trial: Any) -> float:
            if (params := self._suggest(trial)) not in self.candidates:
                self.candidates.append(params)
            return 0.0

        most = self.search.trials or (None if self.search.name == "grid" else 20)
        study = self._study()
        listed = next((name for name, values in self.space.items() if not isinstance(values, Mapping)), None)
        if self.search.name == "random" and listed:
            # Dealt in turn, so that a few trials meet every choice of the first list, such as each model family.
            choices = list(self.space[listed])
            first = choices.index(self.default[listed]) + 1 if self.default[listed] in choices else 0
            for turn in range(most or 0):
                study.enqueue_trial({listed: (first + turn) % len(choices)})
        study.optimize(collect, n_trials=most)
        self.candidates = self.candidates[:most]

    def _study(self) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        options: dict[str, Any] = {"seed": self.seed}
        if self.search.name == "grid":
            options["search_space"] = {name: list(range(len(values))) for name, values in self.space.items()}
        elif self.search.name == "tpe":
            options["n_startup_trials"] = max(2, min(10, self.trials // 3))
        sampler = resolve_name(SAMPLERS.get(self.search.name, self.search.sampler))(**options)
        return optuna.create_study(direction="maximize", sampler=sampler)

    def _suggest(self, trial: Any) -> Params:
        params = {}
        for name, values in self.space.items():
            if isinstance(values, Mapping):
                whole = isinstance(values["low"], int) and isinstance(values["high"], int)
                draw = trial.suggest_int if whole else trial.suggest_float
                params[name] = draw(name, values["low"], values["high"], log=values.get("log", False))
            else:  # by position, since Optuna's categories cannot be lists or estimators
                params[name] = values[trial.suggest_categorical(name, list(range(len(values))))]
        return params


def same_params(params: Sequence[Params]) -> list[tuple[Params, np.ndarray]]:
    """Each distinct candidate, with the positions at which it stands."""
    places: dict[str, list[int]] = {}
    for place, candidate in enumerate(params):
        places.setdefault(repr(candidate), []).append(place)
    return [(params[own[0]], np.array(own)) for own in places.values()]


def choose(values: np.ndarray, smallest_class: int) -> np.ndarray:
    """The winning trial of each fold. The first stays unless another beats it by half a standard error.

    Folds that are tuned differently score on different scales, which costs pooled AUC, so noise must not move them.
    """
    values = np.nan_to_num(values.round(9), nan=-1.0)
    best = np.clip(values.max(axis=0), 0.5, 1.0)
    margin = 0.5 * np.sqrt(best * (1 - best) / smallest_class)
    return np.where(values[0] >= values.max(axis=0) - margin, 0, values.argmax(axis=0))
