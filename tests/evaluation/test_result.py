"""The validation rules, through the Python API."""

from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from cohorts import feature_table
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import vfml
from vfml.evaluation.importance import Importance
from vfml.evaluation.recipe import Recipe
from vfml.models.bagging import BaggedSVM
from vfml.presets import names_in


def run(table, model="lasso", **options):
    return vfml.evaluate(vfml.read_features(table), model, **{"permutations": 0, "engine": vfml.Engine(1), **options})


def rows_of(result, mask):
    return np.repeat(mask, result.units.sizes)


@pytest.mark.parametrize("cv", ["loso", "kfold"])
@pytest.mark.parametrize(
    ("ours", "plain", "tolerance"),
    [
        (
            vfml.Lasso(0.03),
            lambda n: LogisticRegression(l1_ratio=1, C=1 / (0.03 * n), solver="saga", tol=1e-8, max_iter=5000),
            1e-3,
        ),
        (vfml.SVM(tol=1e-6), lambda n: SVC(gamma=0.5 / 8, class_weight="balanced", tol=1e-6), 1e-4),
        (vfml.SVM(0.1, "linear", balanced=False, tol=1e-6), lambda n: SVC(C=0.1, kernel="linear", tol=1e-6), 1e-3),
        (KNeighborsClassifier(5), lambda n: KNeighborsClassifier(5), 1e-9),
    ],
    ids=["lasso", "svm", "linear", "knn"],
)
def test_scores_equal_a_plain_scikit_learn_loop(ours, plain, tolerance, cv):
    table = feature_table(8, 13, effect=1)
    table.loc[::7, "x1"] = np.nan
    result = run(table, ours, cv=cv, search="none")
    X, y = result.nested.X, rows_of(result, result.units.y)
    rows = np.empty(len(X))
    for train, test in zip(result.folds.train, result.folds.test, strict=True):
        train, test = rows_of(result, train), rows_of(result, test)
        model = make_pipeline(SimpleImputer(), StandardScaler(), plain(train.sum())).fit(X[train], y[train])
        rows[test] = (
            model.decision_function(X[test])
            if hasattr(model, "decision_function")
            else model.predict_proba(X[test])[:, 1]
        )
    np.testing.assert_allclose(result.predictions["score"], rows.reshape(-1, 4).mean(axis=1), atol=tolerance)


def test_inner_scores_equal_a_plain_loop():
    result = run(feature_table(12, 12, rows=1, effect=0.7), vfml.SVM(tol=1e-6), cv="kfold")
    X, y, folds = result.nested.X, result.units.y, result.folds
    Z = StandardScaler().fit(X[folds.train[0]]).transform(X)
    for params, value in result.fits.trials[0]:
        scores = np.zeros(len(y))
        for train, test in zip(folds.inner_train[0], folds.inner_test[0], strict=True):
            scores[test] = (
                SVC(gamma=0.5 / 8, class_weight="balanced", tol=1e-6, **params)
                .fit(Z[train], y[train])
                .decision_function(Z[test])
            )
        assert value == pytest.approx(roc_auc_score(y[folds.train[0]], scores[folds.train[0]]))


@pytest.mark.parametrize(
    "model", [vfml.Lasso(), vfml.SVM(tol=1e-6), BaggedSVM(n_estimators=3)], ids=["lasso", "svm", "bagged"]
)
def test_batches_equal_single_fits_with_three_classes_and_uneven_rows(model):
    table = feature_table(12, 6, effect=1.5).iloc[lambda frame: frame.index % 4 < 1 + frame.index // 4 % 4].copy()
    table.loc[:23, "label"] = "other"
    batched = run(table, model, cv="kfold")
    single = run(table, model, cv="kfold", select=[("all", StandardScaler(with_mean=False, with_std=False))])
    columns = ["score_control", "score_other", "score_patient"]
    np.testing.assert_allclose(batched.predictions[columns], single.predictions[columns], atol=2e-3)
    assert batched.auc == pytest.approx(
        np.mean(
            [roc_auc_score(batched.predictions["label"] == name[6:], batched.predictions[name]) for name in columns]
        )
    )
    np.testing.assert_allclose(batched.predictions.filter(like="probability_").sum(axis=1), 1, atol=1e-8)


class Spy(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Column 0 numbers the subject. Whatever it is asked to score must be new to it and to every step before it."""

    standardize = False
    search_space: ClassVar = {"knob": [0, 1]}
    fits: ClassVar[list] = []

    def __init__(self, knob=0):
        self.knob = knob

    def fit(self, X, y=None):
        self.seen_, self.classes_ = set(X[:, 0]), np.unique(y)
        Spy.fits.append(self.seen_)
        return self

    def transform(self, X):
        return X

    def decision_function(self, X):
        assert not self.seen_ & set(X[:, 0])
        return X[:, 1]


@pytest.mark.parametrize("cv", ["loso", "leave_pair_out", "kfold"])
def test_no_held_out_subject_reaches_any_fit(cv):
    table = feature_table(8, 8, paired=cv == "leave_pair_out")
    table["x0"] = table["subject"].str[1:].astype(float)
    result = run(table, Spy(), cv=cv, select=[("spy", Spy())], permutations=2)
    nested = result.nested
    nested.recipe = Recipe(Spy(), [("spy", Spy())], prepare=[Spy()])
    for fold in nested.chunks(result.folds):
        Spy.fits.clear()
        nested.fit(result.units.y, fold)
        assert len(Spy.fits) > 10
        assert not set.union(*Spy.fits) & set(nested.X[rows_of(result, fold.test[0]), 0])


@pytest.mark.parametrize(
    ("model", "select"),
    [("lasso", ()), ("svm", ()), ("knn", vfml.by_rank(3)), ("rf", vfml.by_elimination(3, n_estimators=5))],
)
def test_a_held_out_subject_changes_no_model_of_its_fold(model, select):
    table = feature_table(9, 9, effect=1)
    before = run(table, model, cv=vfml.CV(folds=3), select=select)
    changed, *others = np.flatnonzero(before.folds.test[0])
    table.loc[table["subject"] == before.units.table["subject"][changed], "x0":] *= -50
    after = run(table, model, cv=vfml.CV(folds=3), select=select)
    assert after.fits.chosen[0] == before.fits.chosen[0]
    for column in ("score", "probability"):
        np.testing.assert_allclose(after.predictions[column][others], before.predictions[column][others], atol=2e-3)
    assert after.predictions["score"][changed] != before.predictions["score"][changed]


@pytest.mark.parametrize("model", ["lasso", "rf"])
def test_row_order_changes_nothing(model):
    table = feature_table(effect=1)
    first, second = (
        run(rows, model, cv=vfml.CV(folds=3), permutations=3) for rows in (table, table.sample(frac=1, random_state=1))
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    np.testing.assert_array_equal(first.permutations.null, second.permutations.null)


@pytest.mark.parametrize(
    "model", ["lasso", vfml.SVM(tol=1e-6), "knn", GaussianNB()], ids=["lasso", "svm", "knn", "bayes"]
)
def test_a_subject_with_many_rows_weighs_no_more(model):
    table = feature_table(effect=1)
    heavy = pd.concat([table, *[table[:4]] * 20])
    np.testing.assert_allclose(
        *(run(rows, model, cv="kfold").predictions["score"] for rows in (table, heavy)), atol=1e-3
    )


def test_a_model_without_weights_scores_exactly_chance():
    for score in ("mean", "vote"):
        assert run(feature_table(6, 14), vfml.Lasso(5.0), search="none", score=score).auc == 0.5


@pytest.mark.parametrize(("model", "cv"), [("lasso", "loso"), ("svm", "kfold")])
def test_chance_is_one_half(model, cv):
    aucs = [run(feature_table(6, 14, seed=seed), model, cv=cv, seed=seed).auc for seed in range(60)]
    assert abs(np.mean(aucs) - 0.5) < 3 * np.std(aucs) / len(aucs) ** 0.5


def test_the_permutation_test_finds_an_effect_and_stops_early_without_one():
    found = run(feature_table(effect=2, paired=True), permutations=39)
    assert (found.permutations.p, found.permutations.at_floor, found.finding) == (1 / 40, True, "voice")
    assert found.nested.statistic(found.units.y) == found.auc
    null = run(feature_table(seed=2), "svm", permutations=999)
    assert null.permutations.n < 999
    assert null.permutations.exceeded == 100
    assert null.permutations.p > 0.1
    assert null.finding == "no_evidence"


def test_sessions_are_scored_when_labels_change():
    table = feature_table(12, 0, rows=6).assign(session=lambda frame: frame.index % 6 // 2)
    table["label"] = np.where(table["session"] == table.index // 6 % 3, "symptomatic", "asymptomatic")
    table.loc[table["label"] == "symptomatic", ["x0", "x1", "x2"]] += 2
    result = run(table, "svm", permutations=19)
    assert (len(result.predictions), result.units.n_subjects, result.finding) == (36, 12, "voice")
    assert result.predictions.groupby("subject")["fold"].nunique().eq(1).all()
    assert "sessions" in result.permutations.scheme


def test_separate_models_find_opposite_effects():
    table = feature_table(16, 16, effect=2).assign(sex=lambda frame: np.where(frame.index // 4 % 2, "f", "m"))
    table.loc[table["sex"] == "m", "x0":"x7"] *= -1
    assert run(table, by="sex").auc > 0.9 > 0.7 > run(table).auc
    assert "does not give device" in run(table, by="device").notes[0]


@pytest.mark.parametrize("model", ["lasso", "knn"])
def test_separate_models_do_not_score_by_their_group(model):
    def auc(seed):
        table = feature_table(20, 20, rows=2, seed=seed)
        table["sex"] = np.where((table.index // 2 % 4 == 0) == (table["label"] == "patient"), "f", "m")
        return run(table, model, by="sex", cv=vfml.CV(folds=5), search="none").auc

    assert np.mean([auc(seed) for seed in range(12)]) < 0.58  # sex alone scores 0.75


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_each_search_leaves_a_hopeless_default(sampler):
    result = run(feature_table(effect=2), vfml.Lasso(5.0), cv=vfml.CV(folds=3), search=vfml.Search(sampler, trials=4))
    assert all(params["alpha"] < 1 for params in result.fits.chosen)
    assert len(result.fits.trials[0]) == 4
    assert result.auc > 0.9


@pytest.mark.parametrize(
    ("model", "select"),
    [
        ("lasso", ()),
        ("svm", ()),
        ("rf", ()),
        ("knn", vfml.by_rank([3, 6])),
        ("mlp", ()),
        ("bagged_svm", ()),
        ("bagged_trees", ()),
    ],
)
def test_every_model_finds_the_planted_features(model, select):
    result = run(feature_table(15, 15, rows=2, effect=1.8), model, cv=vfml.CV(folds=3), select=select)
    assert result.auc > 0.85
    assert set(Importance.of(result).table["feature"][:3]) == {"x0", "x1", "x2"}


@pytest.mark.parametrize("model", sorted(set(names_in("model")) - {"vq", "unet", "kymogram_cnn"}))
def test_every_model_runs_on_the_smallest_cohort(model):
    result = run(feature_table(3, 7, rows=1, effect=1), model, permutations=1)
    assert result.predictions["probability"].between(0, 1).all()


def test_a_space_of_ones_own_leaves_the_number_of_features_tuned():
    search = vfml.Search(space={"C": [1.0, 2.0]})
    result = run(feature_table(), "svm", cv=vfml.CV(folds=3), search=search, select=vfml.by_rank([2, 3]))
    assert result.nested.tuner.space == {"C": [1.0, 2.0], "keep__k": [2, 3]}


def test_probabilities_are_calibrated_and_keep_each_folds_order():
    result = run(feature_table(200, 400, rows=1, effect=0.8), "svm")
    assert 0.8 < result.metrics["calibration_slope"].value < 1.25
    for _, fold in result.predictions.groupby("fold"):
        assert fold.sort_values("score")["probability"].is_monotonic_increasing


def aged(effect):
    table = feature_table(60, 60, rows=1, effect=effect)
    random = np.random.default_rng(1)
    table["age"] = np.clip(random.normal(np.where(table["label"] == "patient", 58, 42), 10), 18, 95).round()
    table["sex"] = random.choice(["f", "m"], len(table))
    table[["x5", "x6", "x7"]] += table[["age"]].to_numpy() / 3
    return table


def test_features_that_only_encode_age_are_called_confounded(tmp_path):
    result = run(aged(0), permutations=39)
    assert result.finding == "confounded"
    assert "age explains the result" in vfml.save(result, tmp_path).read_text()
    assert run(aged(1.5), permutations=39).finding == "voice"


def test_matched_auc_counts_only_like_comparisons():
    result = run(aged(0.5))
    both = pd.merge(
        *(result.predictions[result.predictions["label"] == label] for label in ("patient", "control")), on="sex"
    )
    both = both[(both["age_x"] - both["age_y"]).abs() <= 5]
    assert result.confounders.matching.count == len(both)
    assert result.confounders.matched_auc.value == pytest.approx((both["score_x"] > both["score_y"]).mean())


def test_a_column_that_gives_the_label_away_stops_the_run_unless_chance_explains_it():
    table = feature_table().assign(kq=lambda frame: (frame["label"] == "patient") * 20.0 + frame.index % 5)
    with pytest.raises(vfml.InputError, match=r"'kq'.*dataset.ignore=kq"):
        run(table)
    with pytest.raises(vfml.InputError, match="one class only"):
        run(table.assign(kq=table["kq"].where(table["label"] == "patient")))
    assert vfml.evaluate(vfml.read_features(table, keep="kq"), "lasso", permutations=0).auc == 1
    wide = feature_table(4, 4, rows=1, columns=500)
    assert (wide.iloc[:4, 2:].min() > wide.iloc[4:, 2:].max()).any()
    assert len(run(wide).predictions) == 8


def test_one_row_under_two_subjects_stops_the_run():
    table = feature_table(columns=12)
    table.loc[79, "x0":] = table.loc[0, "x0":]
    with pytest.raises(vfml.InputError, match="very same values"):
        run(table)


def test_real_tables(data):
    read = partial(vfml.read_features, data / "tables/parkinsons.data", subject="name", label="status")
    with pytest.raises(vfml.InputError, match="recordings of 32 people"):
        read()
    result = vfml.evaluate(read(subject_pattern=r"(.*)_\d+"), "lasso", permutations=0)
    assert result.units.n_subjects == 32
    assert 0.6 < result.auc < 0.9
    sakar = pd.read_csv(data / "tables/sakar2013.csv").rename(columns={"UPDRS": "kq"})
    with pytest.raises(vfml.InputError, match="'kq'"):
        vfml.evaluate(vfml.read_features(sakar, subject="subject_id", label="class_info"))


def test_the_spelling_of_session_dates_changes_nothing():
    table = feature_table(9, 0, rows=3).assign(label=["ill", "well", "well", "ill", "ill", "well"] * 4 + ["well"] * 3)
    dates = pd.to_datetime(["2024-01-31", "2024-02-07", "2024-11-02"] * 9)
    scores = [run(table.assign(session=dates.strftime(form))).predictions["score"] for form in ("%Y-%m-%d", "%d.%m.%Y")]
    pd.testing.assert_series_equal(*scores)
