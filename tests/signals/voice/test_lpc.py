import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from vfml.signals.voice.glottal import glottal_source
from vfml.signals.voice.lpc import inverse_filter, lpc
from vfml.signals.voice.synthesis import Vowel


@given(seed=st.integers(0, 999), order=st.integers(1, 24))
def test_coefficients_solve_the_normal_equations(seed, order):
    frames = lfilter([1], [1, -1.2, 0.8], np.random.default_rng(seed).normal(size=(2, 300))).astype(np.float32)
    filters = lpc(frames, order)
    for frame, found, rest in zip(frames.astype(float), filters, inverse_filter(frames, filters), strict=True):
        acf = np.correlate(frame, frame, "full")[len(frame) - 1 :]
        np.testing.assert_allclose(found, [1, *-solve_toeplitz(acf[:order], acf[1 : order + 1])], atol=1e-8)
        np.testing.assert_allclose(rest, lfilter(found, [1], frame), atol=1e-4)


def test_a_silent_frame_passes_through():
    assert lpc(np.zeros((1, 50)), 3).tolist() == [[1, 0, 0, 0]]


def test_inverse_filtering_recovers_the_source_in_either_polarity():
    source = Vowel(formants_hz=()).render(8000, 0)
    tract = np.poly([0.94 * np.exp(sign * 2j * np.pi * hz / 8000) for hz in (700, 1200, 2600) for sign in (1, -1)])
    voice = lfilter([1], tract.real, source).astype(np.float32)
    assert abs(np.corrcoef(voice, source)[0, 1]) < 0.7
    for polarity in (1, -1):
        assert np.corrcoef(glottal_source(polarity * voice, 8000).derivative, source)[0, 1] > 0.95
