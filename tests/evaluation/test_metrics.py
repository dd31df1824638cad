import numpy as np
import pytest
import statsmodels.api as sm
from cohorts import feature_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import vfml
from vfml.stats.intervals import bootstrap_counts, share_interval


def test_metrics_agree_with_scikit_learn_and_statsmodels():
    result = vfml.evaluate(vfml.read_features(feature_table(25, 40, effect=0.8)), cv="kfold", permutations=0)
    table = result.predictions
    truth, called = (table["label"] == "patient").astype(int), table["prediction"] == "patient"
    odds = logit(table["probability"])
    expected = {
        "auc": metrics.roc_auc_score(truth, table["score"]),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "accuracy": metrics.accuracy_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(truth, called, pos_label=0),
        "precision": metrics.precision_score(truth, called),
        "f1": metrics.f1_score(truth, called),
        "mcc": metrics.matthews_corrcoef(truth, called),
        "brier": metrics.brier_score_loss(truth, table["probability"]),
        "calibration_slope": sm.Logit(truth, sm.add_constant(odds)).fit(disp=0).params.iloc[1],
        "calibration_intercept": sm.Logit(truth, np.ones(len(truth)), offset=odds).fit(disp=0).params.iloc[0],
    }
    for name, value in expected.items():
        assert result.metrics[name].value == pytest.approx(value, abs=1e-6), name
        assert result.metrics[name].low < value < result.metrics[name].high


@given(st.integers(10, 200), st.floats(0, 1))
def test_an_unwidened_share_has_wilsons_interval(n, share):
    hits = np.arange(n) < round(share * n)
    found = share_interval(bootstrap_counts(np.arange(n), draws=4000) @ hits / n, n, widening=1)
    assert found[1:] == pytest.approx(proportion_confint(hits.sum(), n, method="wilson"), abs=0.015)


@given(st.lists(st.integers(0, 8), min_size=2, max_size=40))
def test_a_group_is_drawn_whole(groups):
    counts = bootstrap_counts(np.array(groups), draws=20)
    _, first, member = np.unique(groups, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(counts, counts[:, first[member]])
    assert (counts[:, first].sum(axis=1) == len(first)).all()


def test_the_auc_interval_covers_the_mean_auc():
    cohorts = (vfml.read_features(feature_table(rows=2, effect=0.5, seed=seed)) for seed in range(50))
    found = np.array([vfml.evaluate(cohort, permutations=0).metrics["auc"] for cohort in cohorts])
    assert np.mean((found[:, 1] <= found[:, 0].mean()) & (found[:, 0].mean() <= found[:, 2])) >= 0.9
