import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, sosfilt
from sklearn.metrics import roc_auc_score

from vfml.datasets.audio import read_audio
from vfml.signals.resampling import resample
from vfml.signals.voice.conditions import (
    BACKGROUND_BANDS_HZ,
    DRY_S,
    NO_HISS_DB,
    NO_HUM_DB,
    measure_conditions,
    unchecked,
)
from vfml.signals.voice.synthesis import Vowel

RATE_HZ = 16_000


def vowel(rate_hz=RATE_HZ, **settings):
    """With an RMS of 0.1."""
    samples = Vowel(**{"f0_hz": 130, "jitter_percent": 0.5, "hnr_db": 25} | settings).render(rate_hz, 0)
    return 0.1 * samples / samples.std()


def noise(count, snr_db):
    return np.random.default_rng(1).normal(0, 0.1 * 10 ** (-snr_db / 20), count)


def silence(seconds):
    return np.zeros(round(seconds * RATE_HZ))


def facts(*parts, snr_db=np.inf, rate_hz=RATE_HZ):
    samples = np.concatenate(parts)
    return measure_conditions((samples + noise(len(samples), snr_db)).astype(np.float32), rate_hz).facts


def background(found):
    return [found[name] for name in BACKGROUND_BANDS_HZ]


@pytest.mark.parametrize("hnr_db", [30, 5, -40])
@pytest.mark.parametrize("snr_db", [20, 45])
def test_the_background_is_that_of_the_pause_whatever_the_voice(hnr_db, snr_db):
    per_khz_db = -snr_db - 10 * np.log10(8)
    found = facts(silence(0.4), vowel(hnr_db=hnr_db), snr_db=snr_db)
    assert background(found) == pytest.approx([per_khz_db] * 3, abs=1)


def test_neither_the_speaker_nor_digital_silence_is_background():
    breath = 0.05 * vowel(hnr_db=-60, duration_s=0.3)
    fricative = sosfilt(butter(4, 4000, "high", fs=RATE_HZ, output="sos"), noise(4800, 10))
    fade = vowel(duration_s=0.1) * np.geomspace(1, 1e-3, 1600)
    for quiet in (breath, fricative, 0.03 * vowel(duration_s=0.3), fade, silence(0.3), noise(4800, 76)):
        assert np.isnan(background(facts(vowel(), quiet, vowel()))).all()
    beside_a_pause = facts(silence(0.2), vowel(), breath, fricative, vowel(), snr_db=50)
    assert background(beside_a_pause) == pytest.approx([-59] * 3, abs=1.5)


@pytest.mark.parametrize("hnr_db", [30, 0])
def test_hiss_shows_above_a_vowel_with_no_pause(hnr_db):
    samples = vowel(48_000, hnr_db=hnr_db)
    assert facts(samples, rate_hz=48_000, snr_db=60)["hiss_db"] == NO_HISS_DB
    assert facts(samples, rate_hz=48_000, snr_db=30)["hiss_db"] == pytest.approx(-30 - 10 * np.log10(24), abs=1)


@pytest.mark.parametrize("tone_hz", [49.9, 60.1, 100, 180])
def test_hum_is_measured_under_a_vowel(tone_hz):
    tone = 0.1 * 2**0.5 * np.sin(2 * np.pi * tone_hz * np.arange(RATE_HZ) / RATE_HZ)
    assert facts(vowel(f0_hz=220) + 0.01 * tone, snr_db=50)["hum_db"] == pytest.approx(-40, abs=1)


@pytest.mark.parametrize("f0_hz", [100, 120, 150, 180])
def test_a_steady_voice_on_a_harmonic_of_the_mains_is_no_hum(f0_hz):
    assert facts(vowel(f0_hz=f0_hz, jitter_percent=0), snr_db=50)["hum_db"] == NO_HUM_DB


@pytest.mark.parametrize("hnr_db", [30, 0])
@pytest.mark.parametrize("made_at_hz", [8000, 22_050, 44_100])
def test_bandwidth_is_that_of_the_first_recording(made_at_hz, hnr_db):
    samples = vowel(made_at_hz, hnr_db=hnr_db) + noise(made_at_hz, 45)
    stored = np.round(resample(samples, made_at_hz, 44_100) * 2**15) / 2**15
    assert facts(stored, rate_hz=44_100)["bandwidth_hz"] == pytest.approx(made_at_hz / 2, rel=0.07)


@pytest.mark.parametrize("decay_s", [0.02, 0.2, 0.4])
def test_reverberation_is_the_decay_between_syllables(decay_s):
    envelope = 10 ** (-3 * (np.arange(8000) / RATE_HZ - 0.15).clip(0) / decay_s)
    found = facts(*[vowel(duration_s=0.5, f0_hz=200) * envelope] * 4, snr_db=50)
    assert found["reverberation_s"] == pytest.approx(max(decay_s, DRY_S), rel=0.1)


def test_the_report_learns_what_could_not_be_checked():
    paused, sustained = facts(silence(0.3), vowel(), snr_db=40), facts(vowel(), snr_db=40)
    spoken = facts(*[vowel(duration_s=0.2), silence(0.1)] * 4, snr_db=40)
    on_noise, on_rooms = unchecked(pd.DataFrame([sustained, sustained, paused]))
    assert on_noise.startswith("Background noise could not be checked: 2 of 3")
    assert on_rooms.startswith("Reverberation could not be checked: 3 of 3")
    assert unchecked(pd.DataFrame([spoken, spoken, sustained])) == unchecked(pd.DataFrame()) == []


@pytest.mark.parametrize(("task", "least_paused", "most_paused"), [("vowel", 0, 0), ("sentence", 0.9, 1)])
def test_real_disorders_do_not_show_in_the_conditions(data, task, least_paused, most_paused):
    rows = pd.read_csv(data / "svd_tasks" / "manifest.csv").query("task == @task").groupby("label").head(60)
    found = pd.DataFrame([measure_conditions(*read_audio(data / "svd_tasks" / path)).facts for path in rows["path"]])
    assert least_paused <= found["background_low_db"].notna().mean() <= most_paused
    for name, values in found.dropna(axis=1, how="all").items():
        assert 0.3 < roc_auc_score(rows["label"] != "healthy", values.fillna(values.median())) < 0.7, name


@pytest.mark.parametrize("rate_hz", [4000, 11_025, 44_100, 384_000])
def test_odd_signals_give_numbers_or_nothing(rate_hz):
    count = -(-rate_hz // 5)
    click, burst = np.arange(count) == 100, noise(count, 0) * (np.arange(count) % (count // 4) < count // 20)
    for samples in (noise(count, 0), 1e6 * noise(count, 0), click, burst, np.sin(np.arange(count))):
        conditions = measure_conditions(samples.astype(np.float32), rate_hz)
        assert not np.isinf(list(conditions.facts.values())).any()
        assert np.isfinite(list(conditions.floors.values())).all()
