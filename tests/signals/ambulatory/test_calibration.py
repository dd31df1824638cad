import numpy as np
import pytest
import soundfile
from neck_signals import RATE, glides, quiet

from vfml.signals.ambulatory.calibration import PoorCalibration, fit_spl
from vfml.signals.ambulatory.source import ArraySignal


def fitted(neck, air, mic_rate=RATE, **options):
    return fit_spl(ArraySignal(neck, RATE), ArraySignal(air, mic_rate), mic_offset_db=110, **options)


@pytest.mark.parametrize(("mic_rate", "lead_s"), [(RATE, 0), (44_100, 2.37), (48_000, -0.31)])
def test_a_known_line_comes_back_from_unsynchronised_recorders(mic_rate, lead_s):
    neck, air = glides(1.3, 120, mic_rate=mic_rate)
    air = np.append(quiet(lead_s, mic_rate) / 10, air) if lead_s >= 0 else air[round(-lead_s * mic_rate) :]
    fit = fitted(neck, air, mic_rate)
    assert (fit.line.slope, fit.line.offset_db) == pytest.approx((1.3, 120), rel=0.005)
    assert fit.r_squared > 0.99


def test_a_farther_microphone_is_referred_to_15_cm():
    assert fitted(*glides(), mic_distance_cm=30).line.offset_db == pytest.approx(126.02, abs=0.3)


def test_clipped_frames_and_room_noise_do_not_bend_the_line():
    neck, air = glides(1.3, 132)
    fit = fitted(neck, np.clip(air + 100 * quiet(len(air) / RATE, seed=3), -1, 1))
    assert fit.line.slope * -30 + fit.line.offset_db == pytest.approx(93, abs=0.5)
    assert fit.line.slope == pytest.approx(1.3, abs=0.03)


@pytest.mark.parametrize(
    ("channels", "reason"),
    [
        (glides(span_db=4), "spans"),
        (glides(span_db=14, scatter_db=6), "explains"),
        ((quiet(3), quiet(3)), "only 0 frames"),
        ((quiet(0.5), quiet(0.5)), "shorter"),
    ],
)
def test_a_poor_calibration_is_refused(channels, reason):
    with pytest.raises(PoorCalibration, match=reason):
        fitted(*channels)


def test_real_speech_is_aligned_or_refused_but_never_given_another_line(data):
    """Running speech is a poor calibration; wherever it passes, a late microphone must not change the line."""
    passed = 0
    for file in sorted((data / "neck").glob("*_acc.wav")):
        (neck, rate), (air, _) = soundfile.read(file), soundfile.read(str(file).replace("_acc", "_mic"))
        outcomes = []
        for late in (0, 12_000):
            try:
                fit = fit_spl(ArraySignal(neck, rate), ArraySignal(np.pad(air, (late, 0)), rate), mic_offset_db=100)
                outcomes.append(round(fit.line.slope, 1))
            except PoorCalibration:
                outcomes.append(None)
        assert outcomes[0] == outcomes[1]
        passed += outcomes[0] is not None
    assert passed < 8
