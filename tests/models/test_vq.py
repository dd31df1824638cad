import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.vq import vq

from vfml.errors import InputError
from vfml.models.lbg import design_codebook, quantize
from vfml.models.resampling import draw_by_weight
from vfml.models.vq import VQ


def test_a_gaussian_gets_the_lloyd_max_levels():
    # Max (1960), Table I: the optimal four levels and their distortion.
    frames = np.random.default_rng(0).normal(size=(200_000, 1))
    codebook = design_codebook(frames, words=4, tolerance=1e-5)
    np.testing.assert_allclose(np.sort(codebook[:, 0]), [-1.510, -0.4528, 0.4528, 1.510], atol=0.02)
    assert quantize(frames, codebook)[1].mean() == pytest.approx(0.1175, rel=0.01)


@given(st.integers(1, 600), st.integers(1, 13), st.integers(1, 70))
def test_any_codebook_is_full_and_quantises_as_scipy_does(count, dimensions, words):
    frames = np.random.default_rng(count).normal(size=(count, dimensions)).astype(np.float32)
    codebook = design_codebook(frames, words=words)
    assert codebook.shape == (min(words, count), dimensions)
    np.testing.assert_allclose(quantize(frames, codebook)[1], vq(frames.astype(float), codebook)[1] ** 2, atol=1e-4)


def test_repeated_frames_give_a_smaller_codebook():
    codebook = design_codebook(np.repeat(np.eye(3), 50, axis=0), words=64)
    assert sorted(codebook.tolist()) == sorted(np.eye(3).tolist())


@given(st.lists(st.sampled_from([0.0, 0.1, 1.0, 7.0]), min_size=1).filter(any), st.integers(1, 300))
def test_rows_are_drawn_in_proportion_to_their_weight(weights, count):
    weights = np.array(weights)
    drawn = np.bincount(draw_by_weight(weights, count), minlength=len(weights))
    assert np.abs(drawn - count * weights / weights.sum()).max() <= 1 + 1e-9
    assert not drawn[weights == 0].any()


def test_the_one_class_codebook_ignores_the_other_class():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) < 300
    first = VQ(words=8, codebooks="positive").fit(X, y)
    second = VQ(words=8, codebooks="positive").fit(X[:350] + 9 * ~y[:350, None], y[:350])
    np.testing.assert_array_equal(first.codebooks_, second.codebooks_)


def test_a_long_recording_does_not_take_over_the_codebook():
    X = np.concatenate([np.zeros(900), np.full(100, 10.0), np.full(1000, 99.0)])[:, None]
    weights = np.concatenate([np.full(900, 1 / 900), np.full(100, 1 / 100), np.ones(1000)])
    model = VQ(words=1).fit(X, np.arange(2000) < 1000, weights)
    assert model.codebooks_[1].item() == pytest.approx(5)


@pytest.mark.parametrize("setting", [{"words": 0}, {"words": 10**6}, {"codebooks": "perclass"}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=f"model.{next(iter(setting))}"):
        VQ(**setting).fit(np.eye(4), [0, 1, 0, 1])
