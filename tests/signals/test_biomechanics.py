import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfml.signals.biomechanics import (
    CYCLE_MEASURES,
    cycle_measures,
    fit_resonator,
    fold_mechanics,
    tremor_percent,
    unbalance_percent,
)
from vfml.signals.voice.synthesis import Vowel


def means(gain=1.0, **vowel):
    samples = gain * Vowel(f0_hz=140, duration_s=2, hnr_db=40, **vowel).render(8000, seed=0)
    table = cycle_measures(samples, rate_hz=8000)
    return dict(zip(CYCLE_MEASURES, np.nanmean(table, axis=0), strict=True))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(1e-3, 1e3), st.floats(1, 4), st.floats(0.5, 3))
def test_a_planted_resonator_is_recovered(mass, centre, quality):
    frequency = np.arange(1, 33) / 4
    stiffness, loss = mass * centre**2, mass * centre / quality
    spectrum = ((frequency * mass - stiffness / frequency) ** 2 + loss**2) ** -0.5
    found = fit_resonator(spectrum[None], frequency=frequency)
    np.testing.assert_allclose(np.ravel(found), [mass, stiffness, loss], rtol=1e-3)


def test_an_octave_up_is_four_times_the_stiffness_at_the_same_mass():
    phase = np.linspace(0, 1, 64)
    flow = np.tile(phase**3 - phase**4, (2, 1))
    low, high = fold_mechanics(flow, np.array([0.01, 0.005])).T
    np.testing.assert_allclose(high / low, [1, 4, 1, 4])


def test_unbalance_is_missing_across_a_break():
    found = unbalance_percent(np.array([99, 101, np.nan, 5, 5]))
    np.testing.assert_allclose(found, [2, np.nan, np.nan, 0, np.nan])


@pytest.mark.parametrize(("rate_hz", "band_hz", "other_hz"), [(6.3, (5, 8), (8, 12)), (10, (8, 12), (5, 8))])
def test_a_modulation_reads_its_depth_in_its_own_band(rate_hz, band_hz, other_hz):
    time_s = np.arange(0, 4, 1 / 180)
    values = 7 * (1 + 0.03 * np.sin(2 * np.pi * rate_hz * time_s))
    inside, outside = (np.median(tremor_percent(values, time_s=time_s, band_hz=band)) for band in (band_hz, other_hz))
    assert inside == pytest.approx(3, rel=0.05)
    assert outside < 0.2


def test_tremor_is_missing_from_too_short_a_vowel():
    time_s = np.arange(0, 0.4, 0.005)
    assert np.isnan(tremor_percent(np.ones(len(time_s)), time_s=time_s, band_hz=(5, 8))).all()


def test_planted_values_are_found_in_a_vowel():
    steady = means()
    rough = means(jitter_percent=1, shimmer_percent=5)
    assert rough["jitter_percent"] == pytest.approx(1, rel=0.15)
    assert rough["shimmer_percent"] == pytest.approx(5, rel=0.15)
    assert all(rough[name] > steady[name] for name in CYCLE_MEASURES[:6])
    slow = means(tremor_hz=6.5, amplitude_tremor_percent=10)
    assert slow["tremor_5_8_hz_percent"] == pytest.approx(10, rel=0.2)
    assert slow["tremor_8_12_hz_percent"] < 2
    fast = means(tremor_hz=10, tremor_percent=2)
    assert fast["tremor_8_12_hz_percent"] > 3 * fast["tremor_5_8_hz_percent"]


def test_the_recording_level_changes_nothing():
    assert means(1 / 64, jitter_percent=1) == pytest.approx(means(jitter_percent=1), rel=1e-3)
