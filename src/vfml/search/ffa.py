"""The farmland fertility algorithm (Shayanfar and Gharehchopogh, 2018) as an Optuna sampler."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.search_space import IntersectionSearchSpace
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from vfml.errors import require_number
from vfml.signals.arrays import Float64s

# Fresh draws of a move that landed on a setting already tried, before a random point is taken.
_REDRAWS = 8


class FarmlandSampler(BaseSampler):
    """Population search over a field of `sections` sections with `points` points each.

    Trial t belongs to point t mod N, where N = sections x points. The first N trials are uniform.
    After that, passes over the field alternate between two moves:

    - fertilise: in the section with the worst mean cost, x + alpha U(-1, 1) (x - g), with g from
      the global memory; elsewhere x + beta U(0, 1) (x - u), with u any other point;
    - combine: with probability q, x + w (x - global best), else x + U(0, 1) (x - section's best).
      w starts at 1 and is multiplied by `decay` each round.

    A point sits at the best of its own trials, which is the rule "keep a move only if it is
    better". The field is therefore a function of the study's history: a search can be resumed,
    or asked for several trials at once, and a failed trial is a move that was not kept.

    Parameters that only some trials have are drawn uniformly.

    Parameters
    ----------
    sections, points
        The size of the field: at least 2 sections of at least 1 point.
    alpha, beta
        The longest fertilising steps, in the worst section and elsewhere.
    q
        The probability of combining with the best point of all.
    decay
        The factor on w after each round.
    seed
        Decides every draw.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=FarmlandSampler(seed=0))
    >>> study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2, n_trials=40)
    >>> study.best_value < 0.01
    True
    """

    def __init__(
        self,
        *,
        sections: int = 4,
        points: int = 2,
        alpha: float = 0.6,
        beta: float = 0.4,
        q: float = 0.7,
        decay: float = 0.9,
        seed: int = 0,
    ) -> None:
        require_number("sections", sections, at_least=2, whole=True)
        require_number("points", points, at_least=1, whole=True)
        require_number("q", q, at_least=0, at_most=1)
        require_number("decay", decay, above=0, at_most=1)
        self.sections, self.points = sections, points
        self.alpha, self.beta, self.q, self.decay = alpha, beta, q, decay
        self.seed = seed
        self._shared_space = IntersectionSearchSpace()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """The parameters that every finished trial has, and that can vary."""
        if len(study.directions) > 1:
            raise ValueError("FarmlandSampler optimises one objective, not several.")
        space = self._shared_space.calculate(study)
        return {name: axis for name, axis in space.items() if not axis.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """The next move of this trial's point."""
        size = self.sections * self.points
        stage, slot = divmod(trial.number, size)
        if stage == 0 or not search_space:
            return {}
        trials = study.get_trials(deepcopy=False)
        places, costs = _survey(trials, search_space, size, study.direction)
        tried = {tuple(other.params.get(name) for name in search_space) for other in trials}
        rng = np.random.default_rng([self.seed, trial.number])
        # The best point's combination move is no move at all, and small moves of integers round
        # back to where they began. Either would spend a model fit on a known answer.
        for attempt in range(2 * _REDRAWS):
            if attempt < _REDRAWS and np.isfinite(costs[slot]):
                point = self._move(places, costs, stage, slot, rng)
            else:
                point = rng.random(len(search_space))
            params = {
                name: _from_unit(axis, unit) for (name, axis), unit in zip(search_space.items(), point, strict=True)
            }
            if tuple(params.values()) not in tried:
                break
        return params

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """A uniform draw."""
        rng = np.random.default_rng([self.seed, trial.number, *param_name.encode()])
        return _from_unit(param_distribution, rng.random())

    def _move(self, places: Float64s, costs: Float64s, stage: int, slot: int, rng: np.random.Generator) -> Float64s:
        """Where the point in ``slot`` goes on this pass over the field; see ``_survey`` for the arrays."""
        here, section = places[slot], slot // self.points
        by_section = costs.reshape(self.sections, self.points)
        ranked = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        is_combining = stage % 2 == 0
        if is_combining and rng.random() < self.q:
            partner, step = ranked[0], np.full(len(here), self.decay ** (stage // 2 - 1))
        elif is_combining:
            partner, step = section * self.points + by_section[section].argmin(), rng.random(len(here))
        elif section == by_section.mean(axis=1).argmax():
            memory = ranked[: max(1, round(rng.uniform(0.1, 1) * len(ranked)))]  # a random share of the best points
            partner, step = rng.choice(memory), self.alpha * rng.uniform(-1, 1, len(here))
        else:
            partner, step = rng.choice(ranked), self.beta * rng.random(len(here))
        return here + step * (here - places[partner])


def _survey(
    trials: list[FrozenTrial], space: Mapping[str, BaseDistribution], size: int, direction: StudyDirection
) -> tuple[Float64s, Float64s]:
    """Each point's place in the unit box (points, axes), and its cost, which is infinite until a trial completes."""
    sign = -1.0 if direction == StudyDirection.MAXIMIZE else 1.0
    costs = [math.inf] * size
    kept: dict[int, FrozenTrial] = {}
    for trial in trials:
        if trial.state == TrialState.COMPLETE and space.keys() <= trial.params.keys():
            slot, cost = trial.number % size, sign * trial.values[0]
            if cost < costs[slot]:
                costs[slot], kept[slot] = cost, trial
    places = np.zeros((size, len(space)))
    for slot, trial in kept.items():
        places[slot] = [_to_unit(axis, trial.params[name]) for name, axis in space.items()]
    return places, np.array(costs)


def _span(axis: BaseDistribution) -> tuple[float, float, bool]:
    """The ends of an axis, and whether it is logarithmic.

    A stepped axis reaches half a step past its ends, so that they are as likely as the rest.
    """
    if isinstance(axis, CategoricalDistribution):
        return -0.5, len(axis.choices) - 0.5, False
    assert isinstance(axis, FloatDistribution | IntDistribution)
    margin = (axis.step or 0) / 2
    low, high = axis.low - margin, axis.high + margin
    return (math.log(low), math.log(high), True) if axis.log else (low, high, False)


def _to_unit(axis: BaseDistribution, value: Any) -> float:
    low, high, log = _span(axis)
    position = axis.to_internal_repr(value)
    return ((math.log(position) if log else position) - low) / (high - low)


def _from_unit(axis: BaseDistribution, unit: float) -> Any:
    low, high, log = _span(axis)
    position = low + min(max(float(unit), 0.0), 1.0) * (high - low)
    if isinstance(axis, CategoricalDistribution):
        return axis.choices[min(round(position), len(axis.choices) - 1)]
    assert isinstance(axis, FloatDistribution | IntDistribution)
    value = math.exp(position) if log else position
    if axis.step:
        value = axis.low + round((value - axis.low) / axis.step) * axis.step
    return axis.to_external_repr(min(max(value, axis.low), axis.high))
