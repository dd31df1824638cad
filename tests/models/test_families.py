import numpy as np
import pytest
from cohorts import feature_table
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale

import vfml
from vfml.models.families import FAMILIES, Families
from vfml.studies.covid import families

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_decides_on_one_scale(family):
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    decisions = Families(family=family, random_state=0).fit(X[::3], y[::3]).decision_function(X[1::3])
    assert np.abs(decisions).max() <= 1
    assert np.mean((decisions > 0) == y[1::3]) > 0.9
    assert 0.55 < np.abs(decisions).mean() < 1


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_takes_three_named_classes(family):
    X, y = load_wine(return_X_y=True)
    X, y = scale(X), np.array(["a", "b", "c"])[y]
    assert Families(family=family, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85


def test_five_trials_visit_all_five_families_inside_each_fold():
    cohort = vfml.read_features(feature_table(effect=1.5, rows=1, cases=15, controls=15))
    search = vfml.Search("random", trials=5, metric="mcc")
    result = vfml.evaluate(
        cohort, Families(), cv=vfml.CV(folds=2), search=search, permutations=0, engine=vfml.Engine(1)
    )
    assert all({params["family"] for params, _ in fold} == set(FAMILIES) for fold in result.fits.trials)
    won = families(result).metrics["folds_won"]
    chosen = [params["family"] for params in result.fits.chosen]
    assert won == {family: chosen.count(family) for family in FAMILIES}


def test_an_unknown_family_is_named():
    with pytest.raises(vfml.InputError, match="Did you mean 'bagged_svm'"):
        Families(family="baged_svm").fit(np.eye(4), [0, 1, 0, 1])
