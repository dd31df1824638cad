import numpy as np
import parselmouth
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from neck_signals import RATE, quiet, talk, voice

from vfml.signals.ambulatory import periodicity
from vfml.signals.ambulatory.frames import STATES, SplLine, measure_frames
from vfml.signals.ambulatory.source import ArraySignal, count_frames, frame_starts


def measured(samples, rate=RATE, **options):
    return measure_frames(ArraySignal(samples, rate), **options)


def plain_frames(samples):
    starts = frame_starts(0, count_frames(ArraySignal(samples, RATE)), RATE)
    frames = samples[starts[:, None] + np.arange(551)]
    return frames - frames.mean(axis=1, keepdims=True)


def praat_f0(samples, rate, times_s):
    pitch = parselmouth.Sound(samples, rate).to_pitch(0.01, 70, 1000)
    return np.array([pitch.get_value_at_time(at) for at in times_s])


@given(st.floats(80, 800), st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000]), st.integers(0, 99))
def test_f0_is_within_half_a_percent_in_every_frame(f0_hz, rate, seed):
    frames = measured(voice(f0_hz, 0.5, tilt=-17, rate=rate, seed=seed), rate)
    assert frames.voiced.mean() >= 0.9
    np.testing.assert_allclose(frames.of_voiced()["f0_hz"], f0_hz, rtol=0.005)


@pytest.mark.parametrize("f0_hz", [80, 100, 140, 220])
def test_a_strong_second_harmonic_is_not_taken_for_f0(f0_hz):
    frames = measured(voice(f0_hz, h1_db=-15 - 11))
    np.testing.assert_allclose(frames.measures["f0_hz"], f0_hz, rtol=0.01)
    assert (frames.measures["subharmonic_peak"] > 0.5).all()
    assert np.isnan(measured(voice(f0_hz)).measures["subharmonic_peak"]).all()


@given(st.floats(-50, -6), st.floats(0.8, 1.5), st.floats(80, 800), st.floats(-0.2, 0.2))
def test_spl_follows_the_calibration_whatever_the_offset(level_dbfs, slope, f0_hz, dc):
    frames = measured(voice(f0_hz, level_dbfs=level_dbfs) + dc, spl=SplLine(slope, 125))
    np.testing.assert_allclose(frames.level_db, slope * level_dbfs + 125, atol=0.5)


@pytest.mark.parametrize(("tilt", "h1_db"), [(-9, 0), (-14, 0), (-12, 6)])
def test_tilt_h1_h2_and_crossings_of_known_harmonics(tilt, h1_db):
    frames = measured(voice(190, tilt=tilt, h1_db=h1_db, snr_db=60))
    octaves = np.log2(np.arange(1, 9))
    expected = np.polyfit(octaves, tilt * octaves + h1_db * (octaves == 0), 1)[0]
    assert np.median(frames.measures["tilt_db_per_octave"]) == pytest.approx(expected, abs=0.4)
    assert np.median(frames.measures["h1_h2_db"]) == pytest.approx(h1_db - tilt, abs=0.2)
    tone = measured(np.sin(2 * np.pi * 300 * np.arange(RATE) / RATE + 0.1))
    np.testing.assert_allclose(tone.measures["zero_crossing_rate"], 600 / RATE, atol=0.002)


def test_peak_lh_ratio_and_cpp_equal_their_definitions_in_plain_numpy():
    samples = talk(6)
    frames = measured(samples)
    x = plain_frames(samples)[frames.rows]
    acf = np.fft.irfft(abs(np.fft.rfft(x, 2048)) ** 2)
    np.testing.assert_allclose(frames.measures["acf_peak"], acf[:, 30:158].max(axis=1) / acf[:, 0], atol=0.006)
    power, hz = abs(np.fft.rfft(x * np.hamming(551), 1024)) ** 2, np.fft.rfftfreq(1024, 1 / RATE)
    lh_db = 10 * np.log10(power[:, hz < 2000].sum(axis=1) / power[:, hz >= 2000].sum(axis=1))
    np.testing.assert_allclose(frames.measures["lh_ratio_db"], lh_db, atol=0.01)
    quefrency = np.arange(12, 513)
    cepstrum = 10 * np.log10(np.fft.irfft(10 * np.log10(power)) ** 2)[:, quefrency]
    top = cepstrum[:, quefrency <= RATE / 70].argmax(axis=1)
    cpp_db = cepstrum[np.arange(len(x)), top] - np.polyval(np.polyfit(quefrency, cepstrum.T, 1), quefrency[top])
    np.testing.assert_allclose(frames.measures["cpp_db"], cpp_db, atol=0.05)


@pytest.mark.parametrize(
    ("samples", "state"),
    [
        (voice(), "voiced"),
        (voice(level_dbfs=-70), "level"),
        (voice(level_dbfs=22), "level"),
        (np.zeros(RATE), "level"),
        (1000 * quiet(1), "aperiodic"),
        (np.cumsum(100 * quiet(1)), "aperiodic"),
        (voice(snr_db=15), "lh_ratio_db"),
        (voice(150, tilt=3), "tilt_db_per_octave"),
    ],
)
def test_each_limit_of_table_3_names_its_frames(samples, state):
    frames = measured(samples, spl=SplLine(1, 110))
    assert STATES[np.bincount(frames.state).argmax()] == state


def test_without_calibration_voicing_ignores_level():
    frames = measured(voice(level_dbfs=-90))
    assert frames.voiced.all()
    assert "spl_db" not in frames.columns()
    np.testing.assert_allclose(frames.columns()["level_dbfs"], -90, atol=0.3)


@given(st.integers(1, 90), st.integers(1, 3), st.sampled_from([11025, 22050]))
def test_results_do_not_depend_on_blocks_or_threads(block_frames, threads, rate):
    samples = np.rint(talk(4, rate=rate) * 2**15).astype(np.int16)
    whole, parts = measured(samples, rate), measured(samples, rate, block_frames=block_frames, threads=threads)
    np.testing.assert_equal(parts.columns(), whole.columns())


def test_frames_do_not_drift_from_the_clock():
    samples = np.zeros(RATE * 600, np.float32)
    samples[RATE * 599 :] = voice()
    frames = measured(samples)
    assert len(frames) == 12_000
    np.testing.assert_allclose(frames.columns()["time_s"][frames.voiced], 599.025 + 0.05 * np.arange(20))


def test_only_long_digital_silence_is_a_pause():
    frames = measured(np.concatenate([voice(), np.zeros(5 * RATE), voice(), np.full(70 * RATE, 0.01), voice()]))
    assert frames.monitored.sum() == 8 * 20


def test_clipping_is_counted_and_non_finite_samples_are_refused():
    assert measured(np.clip(voice(level_dbfs=-3), -1, 1)).n_clipped == 20
    assert measured(voice()).n_clipped == 0
    with pytest.raises(FloatingPointError, match=r"0\.50 s"):
        measured(np.where(np.arange(RATE) == 5600, np.nan, voice()))


@pytest.fixture(scope="module")
def neck(data):
    files = sorted((data / "neck").glob("*_acc.wav"))
    assert len(files) == 8
    return [soxr.resample(*soundfile.read(file), RATE) for file in files]


def test_real_necks_are_on_the_scale_of_table_4(neck):
    voiced = [measured(samples).of_voiced() for samples in neck]
    table4 = {
        "acf_peak": (0.851, 0.03),
        "tilt_db_per_octave": (-14.1, 1.5),
        "lh_ratio_db": (30.5, 2),
        "cpp_db": (22.9, 2),
    }
    for name, (mean, within) in table4.items():
        assert np.median(np.concatenate([part[name] for part in voiced])) == pytest.approx(mean, abs=within)


def test_real_f0_agrees_with_praat(neck):
    ratios = []
    for samples in neck:
        columns = measured(samples).columns()
        ratios += list((columns["f0_hz"] / praat_f0(samples, RATE, columns["time_s"]))[columns["voiced"]])
    both = np.array(ratios)[np.isfinite(ratios)]
    assert len(both) > 800
    assert np.mean(abs(both - 1) < 0.05) >= 0.95


def test_the_cheap_tests_drop_no_real_periodic_frame(neck):
    for samples in neck:
        acf = np.fft.irfft(abs(np.fft.rfft(plain_frames(samples), 2048)) ** 2)[:, :160]
        inner = acf[:, 11:159]
        peaks = np.where((inner > acf[:, 10:158]) & (inner > acf[:, 12:160]), inner, 0).max(axis=1) / acf[:, 0]
        assert (measured(samples).state[peaks > 0.6] != periodicity.APERIODIC).all()


def test_gross_errors_against_the_electroglottograph(data):
    ratios = []
    for file in sorted((data / "egg").glob("*_speech*.wav")):
        speech, rate = soundfile.read(file)
        speech, egg = (
            speech.T if speech.ndim == 2 else (speech, soundfile.read(str(file).replace("_speech", "_egg"))[0])
        )
        columns = measured(speech, rate).columns()
        ratios += list(columns["f0_hz"] / praat_f0(egg, rate, columns["time_s"]))
    both = np.array(ratios)[np.isfinite(ratios)]
    assert len(both) > 250
    assert np.mean(abs(both - 1) > 0.2) < 0.02


def test_a_common_band_hides_the_sample_rate(neck):
    """The same speech at 11,025 Hz behind an anti-aliasing filter, and at 44,100 Hz with sound up to 22 kHz."""
    fast = soxr.resample(np.concatenate(neck), RATE, 44_100)
    fast += 3e-4 * np.random.default_rng(0).normal(size=len(fast))
    signals = [(fast, 44_100), (soxr.resample(fast, 44_100, RATE), RATE)]
    first, second = (measured(*signal, band_hz=4630).columns() for signal in signals)
    for name in ("cpp_db", "lh_ratio_db", "tilt_db_per_octave"):
        assert abs(np.nanmean(first[name] - second[name])) < 0.05
