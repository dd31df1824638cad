"""Doses, windows, distributions and segments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neck_signals import RATE, quiet, voice
from scipy import stats

from vfml.signals.ambulatory.behaviour import Habits, simulate_day
from vfml.signals.ambulatory.distribution import Distribution
from vfml.signals.ambulatory.doses import frame_doses
from vfml.signals.ambulatory.frames import SplLine, measure_frames
from vfml.signals.ambulatory.segments import segment_histograms, segments
from vfml.signals.ambulatory.source import ArraySignal
from vfml.signals.ambulatory.voice_use import VoiceUse
from vfml.signals.ambulatory.windows import normalised, window_table


def day(minutes, seed=0):
    rng = np.random.default_rng(seed)
    return simulate_day(Habits.draw(rng, rng), round(minutes * 1200), rng)


@pytest.mark.parametrize(
    ("sex", "f0_hz", "amplitude_mm", "thickness_mm", "viscosity"),
    # At these pitches the threshold pressure is 0.2 kPa, and at 78.5 dB at 50 cm the pressure is 1 kPa above it.
    [("f", 190, 0.5 * 5**0.5, 10.63 / 2.69, 1.4), ("m", 120, 0.8 * 5**0.5, 15.8 / 3.15, 5.4)],
)
def test_doses_of_a_known_signal(sex, f0_hz, amplitude_mm, thickness_mm, viscosity):
    samples = np.concatenate([quiet(3), voice(f0_hz, 4, level_dbfs=-20), quiet(3)])
    summary = VoiceUse.of(measure_frames(ArraySignal(samples, RATE), spl=SplLine(1, 108.96)), sex).summary()
    expected = {
        "phonation_time_s": 4,
        "phonation_percent": 40,
        "cycle_dose": 4 * f0_hz,
        "distance_dose_m": 4 * 4 * amplitude_mm / 1000 * f0_hz,
        "dissipated_dose_j_per_m3": 4 * 2 * np.pi**2 * viscosity * f0_hz * (amplitude_mm / thickness_mm) ** 2,
        "radiated_dose_j": 4 * np.pi * 10**-4.15,
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("spl_db", "sd_db", "hours", "million_cycles", "distance_m"),
    [
        (83.9, 12.5, 7.402, 7.121, 26_769),
        (85.2, 11.8, 7.5625, 6.718, 26_689),
        (80.1, 9.9, 4.4206, 3.708, 12_254),
        (83.0, 11.2, 5.7703, 4.814, 18_084),
    ],
)
def test_distance_per_cycle_of_table_4(spl_db, sd_db, hours, million_cycles, distance_m):
    levels = stats.norm.ppf((np.arange(5000) + 0.5) / 5000, spl_db, sd_db)
    doses = frame_doses(np.full(5000, million_cycles * 1e6 / hours / 3600), levels, "f")
    ours = doses["distance_dose_m"].sum() / doses["cycle_dose"].sum()
    assert ours == pytest.approx(distance_m / million_cycles / 1e6, rel=0.06)


def test_doses_that_cannot_be_known_are_missing():
    assert list(frame_doses(np.ones(3))) == ["phonation_time_s", "cycle_dose"]
    assert "distance_dose_m" not in frame_doses(np.ones(3), np.ones(3))


def test_window_statistics_equal_scipy():
    frames = day(17)
    frames.measures["cpp_db"][::7] = np.nan
    frames.state[6000:12_000][np.flatnonzero(frames.voiced[6000:12_000])[29:]] = 1
    table, columns = window_table(frames, sex="f"), frames.columns()
    assert table["start_s"].tolist() == [0, 600, 900]
    assert table["monitored_s"].tolist() == [300, 300, 120]
    for _, row in table.iterrows():
        own = columns["voiced"] & (columns["time_s"] // 300 == row["start_s"] // 300)
        assert row["phonation_percent"] == pytest.approx(5 * own.sum() / row["monitored_s"])
        assert row["cycle_dose_per_h"] == pytest.approx(180 * columns["f0_hz"][own].sum() / row["monitored_s"], 1e-5)
        for name in ("spl_db", "f0_hz", "cpp_db"):
            x = columns[name][own & np.isfinite(columns[name])].astype(float)
            expected = [x.mean(), x.std(ddof=1), stats.skew(x), stats.kurtosis(x) + 3, *np.percentile(x, [5, 95])]
            found = row[[f"{name}_{statistic}" for statistic in ("mean", "sd", "skew", "kurtosis", "p5", "p95")]]
            np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_twins_are_z_scores_against_the_baseline():
    values = np.array([[1.0, 5, 1], [2, 5, np.nan], [3, 5, 2], [6, 9, 3]])
    twins = normalised(values, np.array([True, True, True, False]))
    np.testing.assert_allclose(twins[:, 0], [-1, 0, 1, 4])
    assert np.isnan(twins[:, 1:]).all()
    assert np.isnan(normalised(values, np.array([True, True, False, False]))).all()


@given(st.integers(0, 99), st.integers(1, 7))
def test_pooled_distributions_equal_those_of_all_the_frames(seed, n_days):
    rng = np.random.default_rng(seed)
    days = [rng.lognormal(rng.normal(5.3, 0.1), 0.2, rng.integers(2000, 9000)) for _ in range(n_days)]
    found, x = Distribution.pool([Distribution.of(values) for values in days]).statistics(), np.concatenate(days)
    exact = {"mean": x.mean(), "sd": x.std(ddof=1), "skew": stats.skew(x), "kurtosis": stats.kurtosis(x) + 3}
    assert {name: found[name] for name in exact} == pytest.approx(exact, rel=1e-5)
    np.testing.assert_allclose([found["p5"], found["median"], found["p95"]], np.percentile(x, [5, 50, 95]), rtol=0.003)


def test_the_mode_of_a_skewed_distribution():
    values = np.random.default_rng(0).lognormal(5.3, 0.3, 200_000)
    assert Distribution.of(values).statistics()["mode"] == pytest.approx(np.exp(5.3 - 0.09), rel=0.03)


def test_segments_of_a_known_pattern():
    #           3 voiced, 2 silent, 20 voiced, 10 silent, 1 voiced, a pause, 2 voiced
    pattern = ".." + "v" * 3 + "." * 2 + "v" * 20 + "." * 10 + "v" + ".pp." + "vv" + "..."
    states = np.array(list(pattern))
    found = segments(states == "v", states != "p")
    assert {kind: np.rint(20 * values).tolist() for kind, values in found.items()} == {
        "voiced": [3, 20, 1, 2],
        "silent": [2, 10],
        "phrase": [25, 1, 2],
        "before_silent": [3, 20],
    }
    histograms = segment_histograms(found)
    assert histograms["voiced_count"][:4].tolist() == [1, 2, 0, 1]
    assert np.argwhere(histograms["voicing_then_rest"]).tolist() == [[1, 1], [3, 2]]


@given(st.lists(st.booleans(), max_size=200))
def test_segments_account_for_every_voiced_frame(voiced):
    histograms = segment_histograms(segments(np.array(voiced, bool)))
    assert histograms["voiced_total_s"].sum() == pytest.approx(0.05 * sum(voiced))
    assert histograms["voicing_then_rest"].sum() == max(0, histograms["voiced_count"].sum() - 1)
    assert histograms["phrase_total_s"].sum() >= histograms["voiced_total_s"].sum() - 1e-9
