import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfml.signals.enhance import log_mmse, normalize_peak, trim_blanks

RATE = 8000


def harmonics(seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    return 0.2 * sum(np.sin(2 * np.pi * 170 * k * time) / k for k in range(1, 6))


def snr_db(clean, noisy):
    return 10 * np.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2))


@pytest.mark.parametrize("lead_s", [0.5, 0.0])
def test_noise_falls_and_the_voice_stays_even_when_the_file_starts_in_speech(lead_s):
    pause = np.zeros(RATE // 2)
    clean = np.concatenate([np.zeros(int(lead_s * RATE)), harmonics(1), pause, harmonics(1), pause])
    noisy = clean + np.random.default_rng(0).normal(0, 0.03, len(clean))
    cleaned = log_mmse(noisy, rate_hz=RATE)
    assert snr_db(clean, cleaned) > snr_db(clean, noisy) + 6
    assert cleaned[-2000:].std() < noisy[-2000:].std() / 5
    assert cleaned @ clean / (clean @ clean) == pytest.approx(1, abs=0.05)


def test_a_vowel_with_no_pause_is_not_taken_for_noise():
    vowel = harmonics(2) + np.random.default_rng(0).normal(0, 0.01, 2 * RATE)
    np.testing.assert_array_equal(log_mmse(vowel, rate_hz=RATE), vowel)


def test_digital_silence_does_not_hide_the_noise():
    noisy = np.concatenate([harmonics(1), np.zeros(RATE)])
    noisy += np.random.default_rng(0).normal(0, 0.02, len(noisy))
    cleaned = log_mmse(np.concatenate([np.zeros(RATE), noisy]), rate_hz=RATE)
    assert cleaned[-2000:].std() < 0.02 / 4


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 9000), st.sampled_from([8000, 11025, 44100]), st.floats(0, 1))
def test_any_signal_keeps_its_length_and_type_and_gains_no_energy(length, rate, level):
    signal = level * np.random.default_rng(length).normal(size=length) * np.linspace(0, 1, length)
    signal = signal.astype(np.float32)
    cleaned = log_mmse(signal, rate_hz=rate)
    assert (cleaned.shape, cleaned.dtype) == (signal.shape, signal.dtype)
    assert np.sum(cleaned**2) <= np.sum(signal**2) * 1.001


def test_only_long_blanks_are_trimmed():
    signal = np.concatenate([np.zeros(RATE // 2), harmonics(1), np.zeros(RATE // 4)])
    assert len(trim_blanks(signal, rate_hz=RATE)) == 1.25 * RATE
    assert len(trim_blanks(signal[::-1], rate_hz=RATE)) == 1.25 * RATE


def test_peak_normalisation():
    assert np.abs(normalize_peak(harmonics(1))).max() == pytest.approx(10 ** (-0.1 / 20))
    assert not normalize_peak(np.zeros(9)).any()
