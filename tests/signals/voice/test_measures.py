"""Planted values in synthetic vowels, and Praat on real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfml.datasets.audio import read_audio
from vfml.signals.voice.measures import measure_voice
from vfml.signals.voice.synthesis import FORMANTS_A_HZ, Vowel

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RATE = 16_000
TIME_S = np.arange(RATE) / RATE


def measure(rate_hz=RATE, **planted):
    return measure_voice(Vowel(**{"duration_s": 2.0, **planted}).render(rate_hz, seed=0), rate_hz)


@pytest.mark.parametrize("rate_hz", [8000, RATE])
@pytest.mark.parametrize("percent", [0.2, 1, 3])
def test_planted_jitter(rate_hz, percent):
    assert measure(rate_hz, jitter_percent=percent)["jitter_local_percent"] == pytest.approx(percent, rel=0.08)


@pytest.mark.parametrize("rate_hz", [8000, RATE])
@pytest.mark.parametrize("percent", [1, 4, 10])
def test_planted_shimmer(rate_hz, percent):
    measures = measure(rate_hz, shimmer_percent=percent)
    assert measures["shimmer_local_percent"] == pytest.approx(percent, rel=0.08)
    assert measures["jitter_local_percent"] < 0.05


@pytest.mark.parametrize("rate_hz", [8000, RATE])
def test_planted_noise(rate_hz):
    planted = [5, 10, 20, 30, 40]
    table = pd.DataFrame([measure(rate_hz, hnr_db=ratio) for ratio in planted])
    np.testing.assert_allclose(table["hnr_db"], planted, atol=1.2)
    assert table["cpps_db"].is_monotonic_increasing
    assert table["gne"][:4].is_monotonic_increasing


def test_white_noise_on_a_sum_of_harmonics():
    voice = sum(np.sin(2 * np.pi * 137.3 * k * TIME_S) / k for k in range(1, 30))
    noisy = voice / voice.std() + np.random.default_rng(0).normal(0, 10 ** (-15 / 20), RATE)
    measures = measure_voice(noisy, RATE)
    assert measures["f0_mean_hz"] == pytest.approx(137.3, abs=0.1)
    assert measures["hnr_db"] == pytest.approx(15, abs=0.7)
    assert measures["h1_h2_db"] == pytest.approx(6.02, abs=0.7)
    assert measures["h2_h4_db"] == pytest.approx(6.02, abs=0.7)


@pytest.mark.parametrize("rate_hz", [4.0, 6.5, 10.0])
def test_planted_tremor(rate_hz):
    pitch, level = measure(tremor_hz=rate_hz, tremor_percent=3), measure(tremor_hz=rate_hz, amplitude_tremor_percent=10)
    assert pitch["f0_tremor_rate_hz"] == level["amplitude_tremor_rate_hz"] == pytest.approx(rate_hz, abs=0.26)
    assert pitch["f0_tremor_percent"] == pytest.approx(3, rel=0.15)
    assert level["amplitude_tremor_percent"] == pytest.approx(10, rel=0.15)


def test_pitch_period_entropy_answers_to_jitter_and_not_to_smooth_vibrato():
    assert (
        measure(tremor_percent=3)["pitch_period_entropy"]
        < 0.1
        < 0.4
        < measure(jitter_percent=1)["pitch_period_entropy"]
    )


@pytest.mark.parametrize("f0_hz", [110, 210])
def test_formants(f0_hz):
    measures = measure(f0_hz=f0_hz, hnr_db=30)
    np.testing.assert_allclose([measures[f"f{k}_hz"] for k in (1, 2, 3)], FORMANTS_A_HZ[:3], rtol=0.08)


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize("open_quotient", [0.5, 0.8])
def test_normalised_amplitude_quotient_of_a_known_pulse(polarity, open_quotient):
    # The flow t^2 - t^3 peaks at 4/27 and closes with slope 1. The 4 kHz band rounds that corner a little.
    measures = measure_voice(polarity * Vowel(open_quotient=open_quotient).render(RATE, 0), RATE)
    assert 1 < measures["naq_p50"] / (4 / 27 * open_quotient) < 1.3


def test_subharmonics_show_without_halving_the_pitch():
    measures = measure(subharmonic_percent=15, hnr_db=30)
    assert measures["f0_mean_hz"] == pytest.approx(120, abs=0.5)
    assert measures["shimmer_alternation"] == 1
    assert measures["subharmonic_db"] > measure(hnr_db=30)["subharmonic_db"] + 10


def test_a_very_rough_voice_has_every_measure():
    measures = measure(jitter_percent=4, shimmer_percent=15, hnr_db=5)
    assert np.isfinite(list(measures.values())).all()
    assert measures["f0_median_hz"] == pytest.approx(120, rel=0.03)
    assert measures["jitter_local_percent"] == pytest.approx(4, rel=0.2)


def test_a_whisper_has_no_pitch_but_a_spectrum():
    measures = measure(hnr_db=-60)
    assert np.isnan([measures[name] for name in ("f0_mean_hz", "jitter_local_percent", "hnr_db", "naq_p50")]).all()
    assert measures["unvoiced_percent"] == 100
    assert np.isfinite([measures[name] for name in ("cpps_db", "gne", "mfcc01", "noise05_p90_db")]).all()


def test_gain_offset_and_surrounding_silence_do_not_matter():
    samples = Vowel(jitter_percent=1, shimmer_percent=3, hnr_db=20, duration_s=2).render(RATE, 0)
    plain = pd.Series(measure_voice(samples, RATE))
    np.testing.assert_allclose(pd.Series(measure_voice(samples * 0.01 + 0.003, RATE)), plain, rtol=0.01, atol=0.01)
    padded = pd.Series(measure_voice(np.pad(samples, RATE), RATE))
    main = ["f0_mean_hz", "jitter_local_percent", "shimmer_local_percent", "hnr_db", "cpps_db"]
    np.testing.assert_allclose(padded[main], plain[main], rtol=0.06)
    assert padded["pause_percent"] == 0


@pytest.mark.parametrize(
    "samples",
    [TIME_S * 0, TIME_S == 0.5, TIME_S == 0, np.sin(2 * np.pi * 3000 * TIME_S), TIME_S % 0.01 < 0.005, TIME_S],
    ids=["silence", "click", "first sample", "whistle", "square", "ramp"],
)
def test_signals_that_are_no_voice_give_numbers_or_nan(samples):
    measures = measure_voice(samples.astype(np.float32), RATE)
    assert list(measures) == list(measure())
    assert not np.isinf(list(measures.values())).any()


@given(
    vowel=st.builds(
        Vowel,
        f0_hz=st.floats(65, 600),
        duration_s=st.floats(0.2, 0.7),
        jitter_percent=st.floats(0, 1),
        shimmer_percent=st.floats(0, 6),
        hnr_db=st.floats(12, 60),
    ),
    rate_hz=st.sampled_from([6400, 8000, 8820, 11_025, RATE, 44_100]),
    formants_hz=st.sampled_from([FORMANTS_A_HZ, (300.0, 2300.0, 3000.0), (350.0, 800.0, 2400.0)]),
)
def test_any_vowel_has_its_pitch_found(vowel, rate_hz, formants_hz):
    measures = measure_voice(replace(vowel, formants_hz=formants_hz).render(rate_hz, 0), rate_hz)
    assert measures["f0_median_hz"] == pytest.approx(vowel.f0_hz, rel=0.02)
    assert not np.isinf(list(measures.values())).any()


def test_real_vowels_rank_as_in_praat(data):
    from experiments.voice_features.praat_agreement import agreement

    paths = sorted((data / "svd" / "vowels").iterdir())[::12]
    assert (agreement(paths)["rank_correlation"] >= 0.9).all()


def test_real_sentences_have_every_measure(data):
    for path in sorted((data / "svd" / "sentences").iterdir())[::13]:
        measures = measure_voice(*read_audio(path, rate_hz=RATE))
        assert np.isfinite(list(measures.values())).all()
        assert 2 < measures["level_peaks_per_s"] < 8  # Syllables.
