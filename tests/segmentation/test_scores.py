import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, jaccard_score

from vfml.segmentation.scores import score_mask


def box(left, right):
    mask = np.zeros((60, 60), np.uint8)
    mask[:20, left:right] = 255
    return mask


@given(st.integers(0, 10_000), st.sampled_from([0, 0.002, 0.4]), st.sampled_from([0, 0.002, 0.4]))
def test_overlap_agrees_with_scikit_learn(seed, first, second):
    a, b = np.random.default_rng(seed).random((2, 20, 30)) < np.array([first, second])[:, None, None]
    scores = score_mask(a * np.uint8(255), b * np.uint8(255))
    assert scores["iou"] == pytest.approx(jaccard_score(a.ravel(), b.ravel(), zero_division=1))
    assert scores["dice"] == pytest.approx(f1_score(a.ravel(), b.ravel(), zero_division=1))


def test_boundary_f1_allows_two_pixels():
    assert [score_mask(box(x, x + 1), box(10, 11))["boundary_f1"] for x in (10, 12, 13)] == [1, 1, 0]
    # Half of what was found lies on the reference, and all of the reference was found.
    assert score_mask(box(10, 15) | box(40, 45), box(10, 15))["boundary_f1"] == pytest.approx(2 / 3)
