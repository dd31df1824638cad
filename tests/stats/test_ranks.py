import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from vfml.stats.ranks import auc, best_mcc


@given(st.integers(0, 10_000), st.integers(4, 40), st.integers(2, 30))
def test_auc_and_mcc_agree_with_scikit_learn_under_ties_and_weights(seed, n, levels):
    random = np.random.default_rng(seed)
    scores, weights = random.integers(levels, size=(3, n)).astype(float), random.random((3, n)) + 0.1
    positive = random.permutation(n) < n // 3 + 1
    by_row = [roc_auc_score(positive, s, sample_weight=w) for s, w in zip(scores, weights, strict=True)]
    assert auc(scores, positive, weights) == pytest.approx(by_row)
    assert auc(scores[0], positive, weights) == pytest.approx(
        [roc_auc_score(positive, scores[0], sample_weight=w) for w in weights]
    )
    best = max(matthews_corrcoef(positive, scores[0] > cut, sample_weight=weights[0]) for cut in np.unique(scores[0]))
    assert max(best_mcc(scores[0], positive, weights[0]), 0) == pytest.approx(best, abs=1e-6)


def test_auc_is_missing_without_both_classes():
    assert np.isnan(auc(np.arange(3.0), np.ones(3, bool), np.ones(3)))
