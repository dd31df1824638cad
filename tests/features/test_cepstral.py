import numpy as np
import pytest
from scipy.fft import dct
from scipy.linalg import solve_toeplitz

from vfml.errors import InputError, Unusable
from vfml.features.cepstral import Cepstral
from vfml.signals.cepstra import lpc_cepstra, mel_cepstra, predictors, sounding_frames
from vfml.signals.voice.synthesis import Vowel

RATE = 25_000


@pytest.fixture(scope="module")
def vowel():
    samples = Vowel(duration_s=0.5, hnr_db=20).render(RATE, 0)
    return samples + np.random.default_rng(0).normal(0, 0.003, len(samples)).astype(np.float32)


@pytest.fixture(scope="module")
def windowed(vowel):
    return sounding_frames(vowel, rate_hz=RATE)


def test_predictors_solve_the_normal_equations(windowed):
    assert windowed.shape == (49, 500)
    frame = windowed[9].astype(float)
    acf = np.correlate(frame, frame, "full")[499:512]
    np.testing.assert_allclose(predictors(windowed)[9], solve_toeplitz(acf[:-1], acf[1:]), atol=1e-6)


def test_the_recursion_gives_the_cepstrum_of_the_all_pole_spectrum(windowed):
    inverse = np.column_stack([np.ones(len(windowed)), -predictors(windowed)])
    expected = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft(inverse, 8192))))[:, 1:13]
    np.testing.assert_allclose(lpc_cepstra(windowed), expected, atol=1e-6)


def test_mel_cepstra_match_librosa(windowed):
    pytest.importorskip("torchaudio")
    bank = pytest.importorskip("librosa.filters").mel(sr=RATE, n_fft=1024, n_mels=30, htk=True, norm=None)
    expected = dct(np.log(np.abs(np.fft.rfft(windowed, 1024)) @ bank.T), norm="ortho")[:, 1:13]
    np.testing.assert_allclose(mel_cepstra(windowed, rate_hz=RATE), expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["lpc", "lpcc", "mel"])
def test_gain_and_silence_around_the_vowel_change_nothing(vowel, kind):
    if kind == "mel":
        pytest.importorskip("torchaudio")
    plain = Cepstral(kind=kind).analyse(vowel, RATE).values
    padded = Cepstral(kind=kind).analyse(np.pad(vowel - vowel.mean(), 5000) / 256, RATE).values
    np.testing.assert_allclose(padded[1:-1], plain, atol=2e-3)


def test_a_click_is_excluded_with_its_reason():
    with pytest.raises(Unusable, match="frames"):
        Cepstral().analyse(np.pad(np.float32([0.5]), 5000), RATE)


@pytest.mark.parametrize("setting", [{"kind": "mfcc"}, {"order": 0}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=f"features.{next(iter(setting))}"):
        Cepstral(**setting)
