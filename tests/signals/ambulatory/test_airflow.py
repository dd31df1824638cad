from dataclasses import replace

import numpy as np
import pytest
from neck_signals import RATE, quiet, voice
from scipy.signal import find_peaks

from vfml.signals.ambulatory.airflow import Neck, inverse_filter, measure_airflow
from vfml.signals.ambulatory.airflow_fit import compare_flows, fit_neck
from vfml.signals.ambulatory.airflow_simulation import (
    ACC_FULL_SCALE_CM_PER_S2,
    FLOW_FULL_SCALE_ML_PER_S,
    Pulses,
    Speaker,
    soft_to_loud,
)
from vfml.signals.ambulatory.airway import Airway
from vfml.signals.ambulatory.calibration import PoorCalibration
from vfml.signals.ambulatory.frames import measure_frames
from vfml.signals.ambulatory.source import ArraySignal

TRUE_NECK = Neck((1.0,) * 5, ACC_FULL_SCALE_CM_PER_S2)


def fitted(acceleration, oral):
    scales = {
        "acc_full_scale_cm_per_s2": ACC_FULL_SCALE_CM_PER_S2,
        "flow_full_scale_ml_per_s": FLOW_FULL_SCALE_ML_PER_S,
    }
    return fit_neck(acceleration, oral, **scales)


def airflow_of(signal, neck, **options):
    return measure_airflow(signal, measure_frames(signal), inverse_filter(neck, signal.rate_hz), **options)


def medians(signal, neck):
    return {name: np.nanmedian(values) for name, values in airflow_of(signal, neck).measures.items()}


def test_the_first_three_resonances_are_an_adults():
    hz = np.arange(200.0, 3000, 5)
    first, second, third = hz[find_peaks(abs(Airway(hz).input_impedance()))[0]]
    assert 500 < first < 750
    assert 1300 < second < 1700
    assert 2000 < third < 2650


@pytest.mark.parametrize("rate_hz", [8000, 11_025, 44_100])
def test_the_true_filter_returns_the_measures_of_the_pulse(rate_hz):
    """At 100 Hz the band holds eleven harmonics, so the pulse's own shape is the answer."""
    pulses = Pulses(100, 300, open_quotient=0.6, return_s=0.0003)
    found, flow = medians(Speaker(snr_db=60).record([pulses], rate_hz=rate_hz)[0], TRUE_NECK), pulses.period()
    mfdr = -np.diff(flow).min() * len(flow) * 100 / 1000
    opened, spectrum = np.flatnonzero(flow > flow.min() + 30), abs(np.fft.rfft(flow))
    assert found["ac_flow_ml_per_s"] == pytest.approx(300, rel=0.03)
    assert found["mfdr_l_per_s2"] == pytest.approx(mfdr, rel=0.05)
    assert found["naq"] == pytest.approx(100 * 300 / (1000 * mfdr), rel=0.05)
    assert found["open_quotient"] == pytest.approx(len(opened) / len(flow), abs=0.02)
    rising, falling = flow.argmax() - opened[0], opened[-1] - flow.argmax()
    assert found["speed_quotient_percent"] == pytest.approx(100 * rising / falling, rel=0.1)
    assert found["flow_h1_h2_db"] == pytest.approx(20 * np.log10(spectrum[1] / spectrum[2]), abs=0.3)


@pytest.mark.parametrize(("seed", "f0_hz"), [(0, 200), (1, 200), (2, 200), (3, 120), (4, 120)])
def test_another_body_comes_back_within_10_percent_at_other_pitches_and_loudnesses(seed, f0_hz):
    speaker = Speaker.draw(np.random.default_rng(seed), "f" if f0_hz > 160 else "m")
    fit = fitted(*speaker.record(soft_to_loud(f0_hz), duration_s=0.8))
    for ratio, ac_flow, open_quotient in [(0.75, 90, 0.8), (0.87, 300, 0.6), (1.25, 450, 0.6)]:
        pulses = Pulses(ratio * f0_hz, ac_flow, open_quotient)
        found = medians(speaker.record([pulses], duration_s=0.5, seed=1)[0], fit.neck)
        assert (found["ac_flow_ml_per_s"], found["mfdr_l_per_s2"]) == pytest.approx(pulses.truth(), rel=0.1)


def test_the_fit_finds_polarity_delay_and_formant():
    acceleration, oral = Speaker().record(soft_to_loud(200), duration_s=0.8)
    fit = fitted(replace(acceleration, samples=-acceleration.samples), oral)
    assert fit.neck.full_scale_cm_per_s2 < 0
    assert (fit.f1_hz, fit.n_vowels) == (pytest.approx(860, abs=30), 3)
    assert fit.delay_s == pytest.approx(0.0005, abs=0.0001)
    flows = compare_flows(
        replace(acceleration, samples=-acceleration.samples), oral, fit, FLOW_FULL_SCALE_ML_PER_S
    ).flows
    assert np.corrcoef(*flows)[0, 1] > 0.99


def test_unrelated_channels_and_silence_are_refused():
    acceleration, _ = Speaker().record([Pulses()])
    with pytest.raises(PoorCalibration, match="differ by"):
        fitted(acceleration, ArraySignal(voice(173, 1.25), RATE))
    with pytest.raises(PoorCalibration, match="no vowel"):
        fitted(ArraySignal(quiet(2), RATE), ArraySignal(quiet(2), RATE))


def test_frames_overlap_by_half_and_ignore_blocks_threads_and_sensor_offset():
    signal = Speaker().record(soft_to_loud(200), duration_s=0.6)[0]
    whole = airflow_of(signal, TRUE_NECK)
    assert np.median(np.diff(whole.columns()["time_s"])) == pytest.approx(0.025)
    for block_frames, threads in [(1, 1), (7, 2)]:
        np.testing.assert_equal(
            airflow_of(signal, TRUE_NECK, block_frames=block_frames, threads=threads).columns(), whole.columns()
        )
    shifted = airflow_of(replace(signal, samples=signal.samples + 0.2), TRUE_NECK)
    np.testing.assert_allclose(shifted.measures["ac_flow_ml_per_s"], whole.measures["ac_flow_ml_per_s"], rtol=1e-3)
