import os
from dataclasses import dataclass, replace
from typing import ClassVar

import pandas as pd
import pytest

import vfml
from vfml.errors import Unusable
from vfml.features.base import Extractor, Measured


@dataclass(frozen=True, kw_only=True)
class Lengths(Extractor):
    name: ClassVar = "lengths"
    calls: ClassVar[list] = []
    factor: float = 1.0

    def measure(self, recording):
        self.calls.append(recording.id)
        text = recording.path.read_text()
        if text == "quiet":
            raise Unusable("no voicing")
        return Measured(pd.DataFrame({"value": [self.factor * float(text)]}), {"duration_s": 1.0}, str(float(text)))


@pytest.fixture
def extract(tmp_path):
    for name, text in {"a": "1", "b": "2", "c": "quiet"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "m.csv").write_text("path,subject,label\na,A,0\nb,B,1\nc,C,1\n")

    def run(**settings):
        Lengths.calls.clear()
        cohort = vfml.read_manifest(tmp_path / "m.csv")
        return vfml.extract(cohort, Lengths(**settings), cache=tmp_path / "cache", engine=vfml.Engine(1))

    return run


def test_the_cache_follows_content_settings_and_version(extract, tmp_path, monkeypatch):
    first = extract()
    assert first.excluded.to_dict("index") == {"c": {"subject": "C", "label": "1", "reason": "no voicing"}}
    pd.testing.assert_frame_equal(extract().features, first.features)
    assert Lengths.calls == []
    assert extract(factor=2.0).features["value"].tolist() == [2, 4]
    monkeypatch.setattr(Lengths, "version", 2)
    extract()
    assert Lengths.calls == ["a", "b", "c"]
    monkeypatch.setattr(Lengths, "facts_version", 1)
    extract()
    assert Lengths.calls == ["a", "b", "c"]


def test_what_the_reader_dropped_is_counted_as_excluded(extract, tmp_path):
    dropped = pd.DataFrame({"subject": "D", "label": "0", "reason": "miscut"}, ["d"])
    cohort = replace(vfml.read_manifest(tmp_path / "m.csv"), dropped=dropped)
    excluded = vfml.extract(cohort, Lengths(), engine=vfml.Engine(1)).excluded
    assert excluded["reason"].to_dict() == {"d": "miscut", "c": "no voicing"}


@pytest.mark.parametrize("remember_above", [0, 10**9])
def test_a_recording_replaced_under_the_same_name_size_and_date_is_measured_again(
    extract, tmp_path, monkeypatch, remember_above
):
    monkeypatch.setattr("vfml.features.cache._REMEMBER_ABOVE_BYTES", remember_above)
    extract()
    before = (tmp_path / "a").stat()
    (tmp_path / "new").write_text("7")
    os.utime(tmp_path / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "new").replace(tmp_path / "a")
    assert extract().features["value"].tolist() == [7, 2]
    assert Lengths.calls == ["a"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:90] + b"\xff" + data[91:]]
)
def test_a_damaged_entry_is_measured_again(extract, tmp_path, damage):
    extract()
    for entry in (tmp_path / "cache").rglob("*.arrays"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert extract().features["value"].tolist() == [1, 2]
    assert Lengths.calls == ["a", "b", "c"]


@pytest.mark.parametrize("copy", ["1", "1.0"])
def test_one_signal_under_two_subjects_stops_the_run(extract, tmp_path, copy):
    (tmp_path / "b").write_text(copy)
    with pytest.raises(vfml.InputError, match=r"row 3: 'b' \(subject 'B'\) holds the same signal as 'a'"):
        extract()
