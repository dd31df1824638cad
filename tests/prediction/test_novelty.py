from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

import vfml
from vfml.signals.resampling import resample
from vfml.signals.voice.synthesis import Vowel

RATE_HZ = 16_000


def recording(seed, snr_db=50, pause_s=0.2):
    rng = np.random.default_rng(seed)
    voice = Vowel(rng.uniform(100, 240), 0.4, 0.5, 3, rng.uniform(10, 30)).render(RATE_HZ, rng)
    samples = np.pad(voice, (round(pause_s * RATE_HZ), 0))
    return samples + rng.normal(0, voice.std() * 10 ** (-snr_db / 20), len(samples))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    paths = [str(folder / f"{seed}.wav") for seed in range(20)]
    for seed, path in enumerate(paths):
        soundfile.write(path, recording(seed), RATE_HZ)
    rows = pd.DataFrame({"path": paths, "subject": range(20), "label": ["control", "patient"] * 10})
    result = vfml.evaluate(rows, cv=vfml.CV(folds=2), search="none", permutations=0, engine=vfml.Engine(1))
    vfml.Model.of(result).save(folder / "model")
    return vfml.Model.load(folder / "model")


def flags(model, path, samples):
    soundfile.write(path, samples, RATE_HZ)
    return vfml.predict(model, path, engine=vfml.Engine(1))["flags"].item()


@pytest.mark.parametrize(
    ("samples", "flag", "older_flag"),
    [
        (recording(99, snr_db=20), "more noise than in training", "noisy"),
        (resample(resample(recording(99), RATE_HZ, 8000), 8000, RATE_HZ), "narrower bandwidth", "narrow in bandwidth"),
        (recording(99).clip(-0.2, 0.2), "more clipping", "more clipping"),
    ],
)
def test_other_conditions_are_flagged_even_by_an_older_model(model, tmp_path, samples, flag, older_flag):
    older = replace(model, familiar=replace(model.familiar, usual={}, codecs=[]))
    assert flag in flags(model, tmp_path / "a.wav", samples)
    assert older_flag in flags(older, tmp_path / "a.wav", samples)


def test_noise_is_flagged_without_a_pause(model, tmp_path):
    assert "more noise" in flags(model, tmp_path / "a.wav", recording(99, snr_db=20, pause_s=0))


def test_like_conditions_pass_in_any_lossless_format(model, tmp_path):
    assert flags(model, tmp_path / "a.flac", recording(99)) == ""
    assert "codec" in flags(model, tmp_path / "a.ogg", recording(99))
