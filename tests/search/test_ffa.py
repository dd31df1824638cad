import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from vfml.errors import InputError
from vfml.search.ffa import FarmlandSampler, _from_unit, _to_unit

optuna.logging.set_verbosity(optuna.logging.ERROR)

AXES = [
    FloatDistribution(-2, 3),
    FloatDistribution(1e-4, 10, log=True),
    FloatDistribution(0, 1, step=0.25),
    IntDistribution(1, 9, step=2),
    IntDistribution(1, 256, log=True),
    CategoricalDistribution(["a", None, 3]),
]


def sphere(trial):
    return sum((trial.suggest_float(f"x{i}", -5, 5) - 1) ** 2 for i in range(3))


def run(objective, trials, direction="minimize", **options):
    study = optuna.create_study(sampler=FarmlandSampler(**options), direction=direction)
    study.optimize(objective, n_trials=trials)
    return study


def settings_tried(study):
    return [tuple(trial.params.values()) for trial in study.trials]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from(AXES), st.floats(-1, 2))
def test_any_position_is_a_legal_value_that_maps_back_to_itself(axis, unit):
    value = _from_unit(axis, unit)
    assert axis._contains(axis.to_internal_repr(value))
    assert _from_unit(axis, _to_unit(axis, value)) == pytest.approx(value)


def test_the_ends_of_an_integer_axis_are_as_likely_as_its_middle():
    values = [_from_unit(IntDistribution(0, 3), u) for u in (np.arange(400) + 0.5) / 400]
    assert np.bincount(values).tolist() == [100] * 4


def test_moves_follow_the_published_equations():
    # With q = 1 the first combination pass is x + 1 (x - best), with nothing random in it.
    study = run(lambda t: abs(t.suggest_float("x", -100, 100)), 12, sections=2, q=1.0, seed=3)
    x = np.array([trial.params["x"] for trial in study.trials])
    checked = 0
    for number in range(8, 12):
        here = min(x[number % 4 : number : 4], key=abs)
        expected = np.clip(2 * here - min(x[:number], key=abs), -100, 100)
        if not np.isclose(x[:number], expected).any():
            assert x[number] == pytest.approx(expected)
            checked += 1
    assert checked


def test_a_long_search_beats_uniform_draws_on_a_sphere():
    ours = [run(sphere, 400, seed=seed).best_value for seed in range(5)]
    draws = np.random.default_rng(0).uniform(-5, 5, (200, 400, 3))
    assert np.median(ours) < np.median(((draws - 1) ** 2).sum(axis=2).min(axis=1))


def test_maximising_mirrors_minimising():
    mirrored = run(lambda trial: -sphere(trial), 40, "maximize")
    assert settings_tried(mirrored) == settings_tried(run(sphere, 40))


def test_a_resumed_search_equals_an_unbroken_one_and_seeds_differ():
    resumed = run(sphere, 13, seed=1)
    resumed.sampler = FarmlandSampler(seed=1)
    resumed.optimize(sphere, n_trials=17)
    assert settings_tried(resumed) == settings_tried(run(sphere, 30, seed=1))
    assert settings_tried(resumed) != settings_tried(run(sphere, 30, seed=2))


def test_moves_do_not_repeat_a_discrete_setting():
    def objective(trial):
        return trial.suggest_int("n", 1, 40) + len(trial.suggest_categorical("c", ["a", "bb"]))

    tried = settings_tried(run(objective, 30))
    assert all(setting not in tried[:i] for i, setting in enumerate(tried) if i >= 8)


def test_failed_trials_conditional_parameters_and_batches_of_asks():
    study = optuna.create_study(sampler=FarmlandSampler())
    for _ in range(4):
        for trial in [study.ask() for _ in range(11)]:
            x = trial.suggest_float("x", 0, 1)
            extra = trial.suggest_int("only_sometimes", 0, 3) if x > 0.5 else 0
            if trial.number % 8 == 0:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, x + extra)
    assert study.best_value < 0.1


@pytest.mark.parametrize("options", [{"sections": 1}, {"points": 0}, {"q": 2}, {"decay": 0}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        FarmlandSampler(**options)
