"""Pitch, cycle marks and their perturbation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, find_peaks, sosfiltfilt

from vfml.datasets.audio import read_audio
from vfml.signals.arrays import runs
from vfml.signals.voice.cycles import Cycles, mark_cycles
from vfml.signals.voice.perturbation import jitter, shimmer
from vfml.signals.voice.pitch import track_pitch
from vfml.signals.voice.spectrogram import spectrogram


def analyse(samples, rate_hz):
    pitch = track_pitch(spectrogram(samples, rate_hz))
    return pitch, mark_cycles(samples, rate_hz, pitch)


def test_each_period_is_timed_to_a_small_fraction_of_a_sample():
    periods_s = np.random.default_rng(0).normal(1 / 120, 1e-4, 100)
    centres_s = 0.1 + np.cumsum([0, *periods_s])
    offset_s = np.arange(9000)[:, None] / 8000 - centres_s
    samples = (np.exp(-((offset_s / 1e-3) ** 2)) * np.cos(2 * np.pi * 600 * offset_s)).sum(axis=1)
    cycles = analyse(samples.astype(np.float32), 8000)[1]
    whole = np.isfinite(cycles.period_s)
    planted = np.abs(cycles.time_s[whole, None] - centres_s).argmin(axis=1)
    assert list(planted) == list(range(100))
    np.testing.assert_allclose(cycles.period_s[whole], periods_s, atol=0.02 / 8000)


def test_a_glide_is_followed_and_a_pause_breaks_the_cycles():
    time_s = np.arange(32_000) / 16_000
    phase = 2 * np.pi * 100 * (2**time_s - 1) / np.log(2)
    samples = sum(np.sin(k * phase) / k for k in range(1, 6)) * (np.abs(time_s - 1) > 0.15)
    pitch, cycles = analyse(samples.astype(np.float32), 16_000)
    assert len(runs(pitch.voiced)) == 2
    np.testing.assert_allclose(pitch.f0_hz[pitch.voiced], 100 * 2 ** pitch.time_s[pitch.voiced], rtol=0.025)
    whole = np.isfinite(cycles.period_s[:-1])
    np.testing.assert_allclose(np.diff(cycles.time_s)[whole], cycles.period_s[:-1][whole], atol=1e-9)
    assert np.nanmax(cycles.period_s) < 0.011


@given(seed=st.integers(0, 999), spread=st.floats(0.001, 0.2))
def test_jitter_equals_praats_on_the_same_marks(seed, spread):
    from parselmouth.praat import call

    periods_s = 0.006 * np.exp(np.random.default_rng(seed).normal(0, spread, 60).clip(-0.5, 0.5) / 4)
    marks_s = np.cumsum([0.01, *periods_s])
    points = call("Create empty PointProcess", "marks", 0, 1)
    for mark_s in marks_s:
        call(points, "Add point", mark_s)
    ours = jitter(Cycles(marks_s, np.append(periods_s, np.nan), np.ones(61)))
    for kind in ("local", "rap", "ppq5"):
        praat = 100 * call(points, f"Get jitter ({kind})", 0, 0, 1e-4, 0.02, 1.3)
        assert ours[f"jitter_{kind}_percent"] == pytest.approx(praat, rel=1e-6)


def test_shimmer_of_alternating_amplitudes():
    measures = shimmer(Cycles(np.arange(40) / 100, np.full(40, 0.01), np.tile([0.95, 1.05], 20)))
    expected = {
        "local_percent": 10,
        "local_db": 0.8693,
        "apq3_percent": 20 / 3,
        "apq5_percent": 4,
        "apq11_percent": 60 / 11,
    }
    assert {name: measures[f"shimmer_{name}"] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_no_step_is_taken_across_a_break():
    periods_s = np.array([0.01] * 6 + [np.nan] + [0.009] * 6 + [np.nan])
    measures = jitter(Cycles(np.arange(14.0), periods_s, np.ones(14)))
    assert measures["jitter_local_percent"] == 0
    assert np.isnan(measures["jitter_ppq11_percent"])


def test_real_speech_against_the_electroglottograph(data):
    errors, cycle_errors_s = [], []
    for path in sorted((data / "egg").glob("slt_*.wav")):
        (speech, rate_hz), (contact, _) = (read_audio(path, channel=k, rate_hz=16_000) for k in (0, 1))
        slope = np.diff(sosfiltfilt(butter(2, [60, 3000], "band", fs=rate_hz, output="sos"), contact))
        slope *= np.sign((slope**3).sum())
        closures_s = find_peaks(slope, height=0.12 * np.percentile(slope, 99.5), distance=45)[0] / rate_hz
        periods_s = np.diff(closures_s)
        pitch, cycles = analyse(speech, rate_hz)
        true_s = periods_s[(np.searchsorted(closures_s, pitch.time_s) - 1).clip(0, len(periods_s) - 1)]
        errors += list(np.abs(pitch.f0_hz * true_s - 1)[pitch.voiced & (true_s < 0.008)])
        nearest = np.abs(cycles.time_s[:, None] - 0.001 - closures_s[:-1]).argmin(axis=1)
        cycle_errors_s += list(np.abs(cycles.period_s - periods_s[nearest]))
    assert len(errors) > 1000
    assert np.median(errors) < 0.01
    assert np.mean(np.array(errors) > 0.2) < 0.01
    assert np.nanmedian(cycle_errors_s) < 1 / 16_000
