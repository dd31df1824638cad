"""Any table comes back from any format as it was, and a damaged one gives a message."""

import contextlib
import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from cohorts import feature_table
from hypothesis import given, settings
from hypothesis import strategies as st
from natsort import natsorted

from vfml import InputError, read_features, read_manifest
from vfml.datasets.frame_tables import read_frames
from vfml.store.keys import digest, row_digests, table_digest

WRITERS = {
    "comma": lambda table, file: table.to_csv(file, index=False),
    "semicolon": lambda table, file: table.to_csv(file, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
    "tab": lambda table, file: table.to_csv(file, index=False, sep="\t", na_rep="--undefined--", encoding="utf-16"),
    "R": lambda table, file: table.to_csv(file, sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "workbook": lambda table, file: table.to_excel(file, index=False, engine="openpyxl"),
    "Parquet": lambda table, file: table.to_parquet(file),
}
IDS = st.from_regex(r"[A-Za-zéß0-9]([A-Za-z0-9_,;é \"-]{0,6}[A-Za-z0-9])?", fullmatch=True)


def saved(table, writer):
    buffer = io.BytesIO()
    WRITERS[writer](table, buffer)
    return buffer.getvalue()


@st.composite
def tables(draw):
    ids = draw(st.lists(IDS, min_size=2, max_size=8))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    values = random.normal(size=(2 * len(ids), 3)) * 10.0 ** random.integers(-6, 6, 3)
    table = pd.DataFrame(values, columns=["a", "b", "c"]).map(lambda value: float(f"{value:.12g}"))
    table["b"] = table["b"].mask(random.random(len(table)) < 0.3)
    subjects = [f"{name}#{number}" for number, name in enumerate(ids)]
    return table.assign(subject=np.repeat(subjects, 2), label=np.arange(len(table)) // 2 % 2)


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=10)
@given(table=tables())
def test_a_round_trip_gives_the_same_cohort(writer, tmp_path_factory, table):
    path = tmp_path_factory.mktemp("trip") / "t"
    path.write_bytes(saved(table[::-1], writer))
    cohort, expected = read_features(path), read_features(table)
    pd.testing.assert_frame_equal(cohort.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(cohort.recordings, expected.recordings)
    assert cohort.table_key == expected.table_key


@given(st.lists(IDS, min_size=1, max_size=12))
def test_ids_are_sorted_as_people_count_or_are_refused(ids):
    with contextlib.suppress(InputError):
        subjects = read_features(pd.DataFrame({"subject": ids, "x": 0.5}), label=None).recordings["subject"].tolist()
        assert subjects == natsorted(subjects, key=str.casefold)


def test_the_fast_key_of_a_table_is_the_plain_one():
    values = np.random.default_rng(0).normal(size=(5000, 3))
    assert table_digest(values) == digest(sorted(row_digests(values)))


def damaged(content, edits):
    for place, length, inserted in edits:
        start = int(place * len(content))
        content = content[:start] + inserted + content[start + length :]
    return content


SCRAPS = st.sampled_from([b"", b'"', b"\n", b",", b";", b"\t", b" ", b"\0", b"NA", b"Mean", b"999", b"\n\n,,"])
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 9, 10**6]), SCRAPS | st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)
SAMPLE = feature_table(2, 2, rows=2, columns=2).round(3).assign(age=40, sex="f", path="t", f0_hz=200.0, spl_db=70.5)


@pytest.mark.parametrize("writer", WRITERS)
@given(edits=EDITS)
def test_damage_gives_a_message_or_a_result(writer, tmp_path_factory, edits):
    path, content = tmp_path_factory.mktemp("damage") / "t", saved(SAMPLE, writer)
    if writer == "workbook":  # else the archive's checksum would catch it all
        with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(path, "w") as target:
            for name in source.namelist():
                target.writestr(name, damaged(source.read(name), edits if "sheet1" in name else []))
    else:
        path.write_bytes(damaged(content, edits))
    for read in (read_features, read_manifest, read_frames):
        try:
            read(path)
        except InputError as error:
            assert all(str(path) in fault for fault in error.faults)
