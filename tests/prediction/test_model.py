import json
import os

import numpy as np
import pandas as pd
import pytest
import skops.io
from cohorts import feature_table
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import FunctionTransformer

import vfml
from vfml.prediction.final import fit_final


def final(table, model="lasso", **options):
    result = vfml.evaluate(
        vfml.read_features(table), model, cv=vfml.CV(folds=3), permutations=0, engine=vfml.Engine(1), **options
    )
    return fit_final(result)[0]


@pytest.mark.parametrize("name", ["lasso", "svm", "rf", "knn", "mlp", "bagged_svm", "bagged_trees", "dbn"])
def test_a_saved_model_predicts_as_it_did(name, tmp_path):
    model = final(feature_table(effect=2, rows=2), name, search="none", select=vfml.by_rank(5))
    model.save(tmp_path)
    new = feature_table(effect=2, rows=2, seed=1)
    predicted = vfml.predict(tmp_path, new[new.columns[::-1]].rename(columns=str.upper))
    pd.testing.assert_frame_equal(predicted, vfml.predict(model, new))
    assert roc_auc_score(new["label"], predicted["score"]) > 0.9


def test_unlike_input_is_flagged_and_a_missing_column_is_named():
    model, new = final(feature_table(30, 30, effect=1)), feature_table(rows=1, seed=1)
    new.loc[0, "x0":] += 9
    new.loc[1, "x0":"x5"] = np.nan
    flags = vfml.predict(model, new)["flags"]
    assert ("far outside" in flags[0], "missing" in flags[1], flags[2:].eq("").all()) == (True, True, True)
    with pytest.raises(vfml.InputError, match="lacks 1 of the model's columns: x3"):
        vfml.predict(model, new.drop(columns="x3"))


def test_a_code_for_a_missing_value_is_not_predicted_from():
    table = feature_table(effect=1).assign(x7=lambda rows: 1000 + 50 * rows["x7"])
    model, new = final(table), table[:3].assign(x7=999.0)
    assert len(vfml.predict(model, new)) == 3
    with pytest.raises(vfml.InputError, match=r"row 2: 999 in column 'x0'.*dataset.missing=999"):
        vfml.predict(model, new.assign(x0=[0.1, 999, 0.2]))


def test_each_sex_gets_its_own_model_and_an_unknown_sex_a_flag():
    table = feature_table(16, 16, effect=2).assign(sex=lambda frame: np.where(frame.index // 4 % 2, "f", "m"))
    table.loc[table["sex"] == "m", "x0":"x7"] *= -1
    model = final(table, by="sex")
    assert (vfml.predict(model, table)["prediction"] == table["label"]).mean() > 0.9
    assert vfml.predict(model, table.drop(columns="sex"))["flags"].str.contains("no model for this sex").all()


def test_loading_runs_no_code_from_the_files(tmp_path):
    final(feature_table()).save(tmp_path)
    about = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(about | {"extractor": {"class": "vfml.engine.os.getcwd"}}))
    with pytest.raises(vfml.InputError, match="does not import unasked"):
        vfml.Model.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(about))
    skops.io.dump([[FunctionTransformer(os.getcwd)]], tmp_path / "estimator.skops")
    with pytest.raises(vfml.InputError, match=r"getcwd.*does not import unasked"):
        vfml.Model.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(about | {"format_version": 99}))
    with pytest.raises(vfml.InputError, match="Upgrade vfml"):
        vfml.Model.load(tmp_path)


def test_external_validation_scores_a_new_cohort_and_refuses_shared_recordings(tmp_path):
    training, other = feature_table(20, 20, effect=1.5), feature_table(effect=1.5, seed=1)
    model = final(training)
    outcome = vfml.validate(model, vfml.read_features(other.replace({"patient": "PD", "control": "HC"})))
    by_subject = vfml.predict(model, other).groupby("subject")["score"].mean()
    assert outcome.predictions.set_index("subject")["score"].to_dict() == pytest.approx(by_subject.to_dict())
    assert outcome.finding == "voice"
    assert "applied without any change" in vfml.save(outcome, tmp_path).read_text()
    with pytest.raises(vfml.InputError, match=r"subject 'again'\) is also in the training cohort"):
        vfml.validate(model, vfml.read_features(pd.concat([other, training[:1].assign(subject="again")])))
