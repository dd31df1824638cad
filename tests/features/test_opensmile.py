import numpy as np
import opensmile
import pytest

from vfml import errors
from vfml.errors import InputError
from vfml.features.opensmile import Compare, Egemaps, _functionals, _with_mfcc0
from vfml.signals.voice.synthesis import Vowel

SAMPLES = Vowel(jitter_percent=1, hnr_db=20).render(8000, 0)


@pytest.mark.parametrize(("extractor", "count"), [(Egemaps(), 88), (Compare(), 6373)])
def test_values_are_opensmiles_own(extractor, count):
    smile = opensmile.Smile(opensmile.FeatureSet[extractor.feature_set], opensmile.FeatureLevel.Functionals)
    expected, found = smile.process_signal(SAMPLES, 8000), extractor.analyse(SAMPLES, 8000).values
    assert found.shape == (1, count)
    assert list(found) == list(expected)
    np.testing.assert_array_equal(found, expected)


def test_mfcc0_adds_a_hundred_features_and_changes_no_other():
    standard, extended = (Compare(mfcc0=flag).analyse(SAMPLES, 8000).values for flag in (False, True))
    added = extended.columns.difference(standard.columns)
    assert len(added) == 100
    assert added.str.match(r"mfcc_sma(_de)?\[0\]").all()
    np.testing.assert_allclose(extended[standard.columns], standard, rtol=1e-5)


def test_a_path_outside_ascii_is_avoided_or_named(tmp_path, monkeypatch):
    (folder := tmp_path / "Müller").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert len(_with_mfcc0.__wrapped__()[1]) == 6473
    (folder / "empty.conf").touch()
    with pytest.raises(InputError, match=r"Müller.*outside ASCII"):
        _functionals(str(folder / "empty.conf"))


def test_full_scale_does_not_wrap_around():
    loud = Egemaps().analyse(SAMPLES * 2.1, 8000).values
    assert loud["F0semitoneFrom27.5Hz_sma3nz_amean"].item() == pytest.approx(12 * np.log2(120 / 27.5), abs=0.2)
    assert loud["HNRdBACF_sma3nz_amean"].item() == pytest.approx(
        Egemaps().analyse(SAMPLES, 8000).values["HNRdBACF_sma3nz_amean"].item(), abs=0.5
    )


def test_without_voicing_pitch_is_missing_and_not_zero():
    measured = Egemaps().analyse(np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32), 16_000)
    assert measured.values.filter(regex="^(F0|jitter|F1)").isna().all(axis=None)
    assert measured.values.filter(regex="^loudness|UV").notna().all(axis=None)
    assert "no voicing" in measured.notes[0]


def test_without_the_extra_the_message_gives_both_ways_out(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*opensmile.*features=voice"):
        Compare()
