"""Copies under another subject stop a run, and signals or rows that are merely alike do not."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from audio_files import write_encoded

import vfml
from vfml.datasets.audio import read_audio
from vfml.datasets.sim_nodules import SimulatedNodules
from vfml.features.ambulatory.summary import _sketch
from vfml.features.audio import AudioExtractor
from vfml.features.base import Measured
from vfml.signals.sketch import matches, sketch
from vfml.signals.voice.synthesis import Vowel
from vfml.stats.twins import twins

VOWEL, RATE = Vowel(f0_hz=150, jitter_percent=0.4, shimmer_percent=2.5, hnr_db=25, tremor_percent=1), 16_000


class Crest(AudioExtractor):
    name = "crest"

    def analyse(self, samples, rate_hz):
        return Measured(pd.DataFrame({"crest": [abs(samples).max() / samples.std()]}))

    def describe(self):
        return "The crest factor was measured."


def takes(folder, seeds, voice=VOWEL):
    for seed in seeds:
        soundfile.write(folder / f"{seed}.wav", voice.render(RATE, seed), RATE)
    return [f"{seed}.wav" for seed in seeds]


def manifest(folder, names, **settings):
    rows = pd.DataFrame({"path": names, "subject": [f"S{n}" for n in range(len(names))]})
    rows.assign(label=np.arange(len(names)) % 2).to_csv(folder / "m.csv", index=False)
    return vfml.read_manifest(folder / "m.csv", **settings)


def extract(cohort, **settings):
    return vfml.extract(cohort, Crest(rate_hz=8000), engine=vfml.Engine(1), **settings)


def saved_model(examples, folder):
    vfml.Model.of(vfml.evaluate(examples, "lasso", permutations=0, engine=vfml.Engine(1))).save(folder)
    return vfml.Model.load(folder, trust=[f"{Crest.__module__}.Crest"])


def validate(model, cohort):
    return vfml.validate(model, cohort, permutations=0, engine=vfml.Engine(1))


def pairs_among(signals):
    found = matches([sketch(*signal) for signal in signals], np.arange(len(signals)))
    return found[["first", "second"]].to_numpy().tolist()


CHANGES = {
    "shorter.wav": lambda path, x: soundfile.write(path, x[1:], RATE),
    "half.wav": lambda path, x: soundfile.write(path, x[5001:13_000], RATE),
    "padded.flac": lambda path, x: soundfile.write(path, np.pad(-0.1 * x, (7777, RATE)), RATE),
    "narrow.wav": lambda path, x: soundfile.write(path, soxr.resample(x, RATE, 8000), 8000),
    "all.mp3": lambda path, x: soundfile.write(path, soxr.resample(-0.5 * x[3003:], RATE, 44_100), 44_100),
    "lossy.ogg": lambda path, x: soundfile.write(path, x, RATE),
    "lossy.m4a": lambda path, x: write_encoded(path, x, RATE, "aac"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_copy_stops_the_run(tmp_path, name):
    CHANGES[name](tmp_path / name, VOWEL.render(RATE, 1))
    named = rf"^\S+ row 5: '{name}' \(subject 'S3'\) .* '1.wav' \(subject 'S1'\) in row 3, .*keep=copies"
    with pytest.raises(vfml.InputError, match=named):
        extract(manifest(tmp_path, [*takes(tmp_path, range(3)), name]))


def test_many_copies_make_one_short_fault_from_the_cache_alone_and_can_be_vouched_for(tmp_path, monkeypatch):
    names = [f"{n}.wav" for n in range(30)]
    for n, name in enumerate(names):
        soundfile.write(tmp_path / name, VOWEL.render(RATE, n % 15)[n:], RATE)
    extract(manifest(tmp_path, names, keep="copies"), cache=tmp_path / "cache")
    monkeypatch.delattr("vfml.features.audio.read_audio")
    with pytest.raises(vfml.InputError, match=r"(?s)holds 15 copies.*and 5 more, of the subjects S25, ") as error:
        extract(manifest(tmp_path, names), cache=tmp_path / "cache")
    assert len(str(error.value).splitlines()) == 13


@pytest.mark.parametrize(
    "voice",
    [
        VOWEL,
        Vowel(hnr_db=30),
        Vowel(f0_hz=80, hnr_db=55, subharmonic_percent=20),
        Vowel(f0_hz=220, hnr_db=55, tremor_percent=3, amplitude_tremor_percent=15, tremor_hz=7.3),
    ],
)
def test_vowels_with_the_same_settings_and_other_noise_are_not_copies(voice):
    assert pairs_among([(voice.render(8000, seed), 8000) for seed in range(6)]) == []


def test_a_shared_prompt_or_background_makes_no_copy():
    prompt = replace(VOWEL, duration_s=0.5).render(8000, 99)
    background = np.random.default_rng(0).normal(0, 0.01, 40_000).astype(np.float32)
    voices = [replace(VOWEL, duration_s=1.5).render(8000, seed) for seed in range(4)]
    assert pairs_among([(np.r_[prompt, voice], 8000) for voice in voices]) == []
    assert pairs_among([(np.pad(voice, 14_000) + background, 8000) for voice in voices]) == []


def test_real_voices_match_their_copies_and_nothing_else(data):
    paths = [*sorted(data.glob("svd/vowels/*"))[:60], *sorted(data.glob("svd/sentences/*"))[:20]]
    signals = [read_audio(path) for path in paths]
    copies = [(soxr.resample(x[len(x) // 4 :], rate_hz, 8000), 8000) for x, rate_hz in signals[::4]]
    assert pairs_among(signals + copies) == [[4 * n, 80 + n] for n in range(20)]


def test_a_trimmed_day_matches_its_original_and_no_other():
    days = [day.source.frames() for day in SimulatedNodules(pairs=2, days=1, minutes=10).cohort().rows()]
    day, cut = days[0], 1503
    kept = day.rows >= cut
    measures = {name: values[kept] for name, values in day.measures.items()}
    copy = replace(day, level_db=day.level_db[cut:] + 3, state=day.state[cut:], rows=day.rows[kept] - cut)
    found = matches([_sketch(frames) for frames in [*days, replace(copy, measures=measures)]], np.arange(5))
    assert found[["first", "second"]].to_numpy().tolist() == [[0, 4]]


def test_a_saved_model_knows_changed_copies_of_its_training_recordings(tmp_path):
    steady = Vowel(hnr_db=40)  # its takes share a fingerprint
    training = manifest(tmp_path, takes(tmp_path, range(8)) + takes(tmp_path, range(8, 12), steady))
    model = saved_model(extract(training), tmp_path / "model")
    assert (tmp_path / "model/sketches.arrays").stat().st_size < 12 * 300
    new = takes(tmp_path, range(20, 24)) + takes(tmp_path, range(24, 28), steady)
    assert not any("unchanged" in note for note in validate(model, manifest(tmp_path, new)).notes)
    CHANGES["all.mp3"](tmp_path / "all.mp3", VOWEL.render(RATE, 1))
    with pytest.raises(vfml.InputError, match=r"row 10: 'all.mp3' \(subject 'S8'\) is also in the training cohort"):
        validate(model, manifest(tmp_path, [*new, "all.mp3"]))
    with pytest.raises(vfml.InputError, match=r"^\S+ row 11: '1.wav' .* also in the training cohort"):
        validate(model, manifest(tmp_path, [*new, "all.mp3", "1.wav"], keep="copies"))
    released = replace(model, sketches={})
    assert any("unchanged" in note for note in validate(released, manifest(tmp_path, [*new[:4], "all.mp3"])).notes)
    with pytest.raises(vfml.InputError, match="also in the training cohort"):
        validate(released, manifest(tmp_path, [*new[:4], "1.wav"]))
    (tmp_path / "model/sketches.arrays").write_bytes(b"damaged")
    with pytest.raises(vfml.InputError, match=r"sketches\.arrays is damaged"):
        vfml.Model.load(tmp_path / "model", trust=[f"{Crest.__module__}.Crest"])


def table(values):
    rows = pd.DataFrame({"subject": [f"S{n}" for n in range(len(values))], "label": np.arange(len(values)) % 2})
    return vfml.read_features(rows.join(pd.DataFrame(values).add_prefix("measure")))


@pytest.mark.parametrize("style", ["%.3g", "%.6g", "%.2f", "%.4f"])
def test_a_rounded_row_is_caught_within_a_table_and_by_a_saved_model(tmp_path, style):
    training, new = np.random.default_rng(0).normal(size=(2, 30, 10)) * np.logspace(-3, 4, 10)
    training[7, 4] = np.nan
    copy = np.char.mod(style, training[7]).astype(float)
    (fault,) = vfml.check_cohort(table(np.vstack([training, copy]))).faults
    rows = re.search(r"row (\d+): a row \(subject 'S30'\) has, but for rounding, .*'S7'\) in row (\d+)\.", fault)
    assert int(rows[1]) - int(rows[2]) == 30 - 7
    with pytest.raises(vfml.InputError, match=r"^[^\n]*\(subject 'S30'\) is also in the training cohort"):
        validate(saved_model(table(training), tmp_path), table(np.vstack([new, copy])))


def test_rows_that_agree_by_chance_are_not_twins():
    rng = np.random.default_rng(0)
    for rows in (12, 1000):
        coarse = [
            rng.normal(size=(rows, 2)).round(2),
            (rng.normal(2, 2, (rows, 1)) + rng.normal(0, 0.3, (rows, 30))).round().clip(0, 4),
            (rng.normal(size=(rows, 1)) * rng.normal(size=40)).round(2),
            np.hstack(rng.integers(20, 80, (2, rows, 1)) ** np.linspace(-2, 2, 10)),
            np.where(rng.random((rows, 12)) < 0.8, np.nan, rng.normal(size=(rows, 12)).round(2)),
        ]
        assert [len(twins(values, np.arange(rows))) for values in coarse] == [0] * 5


def test_a_model_of_coarse_rows_allows_chance_agreements_but_not_its_training_table(tmp_path):
    training, new = np.random.default_rng(0).integers(8, size=(2, 60, 3))
    assert set(map(tuple, training)) & set(map(tuple, new))
    model = saved_model(table(training), tmp_path)
    assert len(validate(model, table(new)).predictions) == 60
    with pytest.raises(vfml.InputError, match="holds 60 copies"):
        validate(model, table(training))
