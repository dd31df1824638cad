import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from vfml.errors import InputError, Unusable
from vfml.features.densities import PERCENTILES, Densities, Histograms, MeansAndDeviations, sketches
from vfml.signals.voice.synthesis import Vowel


def rows(*samples):
    return np.array([np.tile(np.percentile(sample, PERCENTILES), 8) for sample in samples])


def test_histograms_match_numpy_on_the_cycles_themselves():
    rng = np.random.default_rng(0)
    cycles = [rng.gamma(shape, size=5000) for shape in (1, 3, 6)]
    step = Histograms(bins=10).fit(rows(*cycles))
    edges = np.linspace(step.low_[0], step.high_[0], 11)
    for sample, found in zip(cycles, step.transform(rows(*cycles)), strict=True):
        expected = np.histogram(sample.clip(edges[0], edges[-1]), edges)[0] / len(sample)
        np.testing.assert_allclose(found[:10] / 10, expected, atol=0.011)


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6), st.integers(2, 100))
def test_an_unseen_recording_integrates_to_one_and_leaves_the_limits_alone(centre, spread, bins):
    step = Histograms(bins).fit(rows([0, 1], [2, 3]))
    density = step.transform(rows([centre - spread, centre + spread]))
    np.testing.assert_allclose(density.reshape(8, bins).mean(axis=1), 1)
    np.testing.assert_allclose([step.low_[0], step.high_[0]], [0.005, 2.995])
    assert len(step.get_feature_names_out()) == density.shape[1]


def test_moments_of_a_normal_distribution():
    found = MeansAndDeviations().fit_transform(np.tile(norm(5, 2).ppf(PERCENTILES / 100), (1, 8)))
    np.testing.assert_allclose(found[0, :2], [5, 2], rtol=0.01)


def test_a_short_vowel_has_no_tremor_and_says_so():
    measured = Densities().analyse(Vowel(f0_hz=200, duration_s=0.4, jitter_percent=1).render(8000, 0), 8000)
    assert measured.notes == ("tremor is missing: it needs voicing over 0.6 s",)
    density = Histograms(bins=5).fit_transform(measured.values).reshape(8, 5)
    assert np.isnan(density).all(axis=1).tolist() == [False] * 6 + [True] * 2


def test_a_glitch_is_removed_as_an_outlier():
    samples = Vowel(f0_hz=200, shimmer_percent=2).render(8000, 0)
    samples[4000:] *= 0.4
    kept, dropped = (sketches(Densities(outlier_iqrs=k).analyse(samples, 8000).values)[0, 1, -1] for k in (1e3, 1.5))
    assert dropped < 7 < kept


def test_noise_is_excluded_with_its_reason():
    with pytest.raises(Unusable, match="glottal cycles"):
        Densities().analyse(np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32), 8000)


@pytest.mark.parametrize("setting", [{"bins": 1}, {"summary": "means"}, {"outlier_iqrs": -1}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=f"features.{next(iter(setting))}"):
        Densities(**setting)
