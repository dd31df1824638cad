"""Regressing covariates out inside the folds."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import vfml
from experiments.validation.confounded import cohort

QUICK = {"cv": vfml.CV(folds=4), "search": "none", "permutations": 0, "engine": vfml.Engine(1)}


def test_scores_equal_a_plain_loop_that_fits_the_regression_on_each_training_set():
    result = vfml.evaluate(cohort("device", 60, effect=1), vfml.SVM(tol=1e-6), adjust=["Age", "device"], **QUICK)
    X, y, known = result.nested.X[:, :20], result.units.y, result.predictions
    Z = np.column_stack([known["age"], known["age"] ** 2, known["device"] == "A"])
    expected = np.empty(len(y))
    for train, test in zip(result.folds.train, result.folds.test, strict=True):
        rest = X - LinearRegression().fit(Z[train], X[train]).predict(
            Z.clip(Z[train].min(axis=0), Z[train].max(axis=0))
        )
        model = make_pipeline(StandardScaler(), SVC(gamma=0.5 / 20, class_weight="balanced", tol=1e-6))
        expected[test] = model.fit(rest[train], y[train]).decision_function(rest[test])
    np.testing.assert_allclose(known["score"], expected, atol=1e-3)


@pytest.mark.parametrize("model", ["lasso", "knn"])
def test_what_only_a_covariate_gave_is_gone_and_a_real_effect_stays(model):
    confounded = [vfml.extract(cohort("age", 200, seed=seed)) for seed in range(4)]
    assert vfml.evaluate(confounded[0], model, **QUICK).auc > 0.7
    adjusted = [vfml.evaluate(examples, model, adjust="age", **QUICK).auc for examples in confounded]
    assert np.mean(adjusted) == pytest.approx(0.5, abs=0.07)  # about 2.5 standard errors
    assert vfml.evaluate(cohort("age", 200, effect=1.5), model, adjust="age", **QUICK).auc > 0.8


def test_the_saved_model_adjusts_too_and_flags_a_covariate_that_it_lacks(tmp_path):
    result = vfml.evaluate(cohort("age", 120, effect=1.5), "lasso", adjust=["age", "sex"], **QUICK)
    assert "dependence on age and sex" in vfml.save(result, tmp_path).read_text()
    new = cohort("age", 120, effect=1.5, seed=1)
    predicted = vfml.predict(tmp_path, new)
    assert predicted["score"].to_numpy() == pytest.approx(vfml.predict(result, new)["score"].to_numpy())
    assert not predicted["flags"].str.contains("adjusts").any()
    assert vfml.predict(tmp_path, new.drop(columns="age"))["flags"].str.contains("adjusts for age").all()
    assert vfml.validate(tmp_path, new, permutations=0).metrics["auc"].value > 0.8
    assert vfml.load(tmp_path).config["adjust"] == ["age", "sex"]


def test_an_unknown_covariate_is_named():
    with pytest.raises(vfml.InputError, match="Did you mean 'age'"):
        vfml.evaluate(cohort("age", 20), adjust="agee", **QUICK)
