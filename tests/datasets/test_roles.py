"""Missing values, ids and other headers: each doubt is one message, whose remedy works."""

import numpy as np
import pandas as pd
import pytest
from cohorts import feature_table
from remedies import refusal

from vfml import read_features, read_manifest
from vfml.datasets.cohort import NoLabels


@pytest.fixture
def table():
    return feature_table(10, 10, rows=2, columns=3).round(4)


def changed(table, rows, **cells):
    return table.assign(**{name: table[name].astype(object).mask(rows, cell) for name, cell in cells.items()})


@pytest.mark.parametrize("word", ["NA", "unknown", "None", 999, -99.0, "#N/A", ""])
def test_a_missing_label_is_no_class(word, table):
    faulty = changed(table, table.index >= 34, label=word)
    skip, *others = refusal(read_features, faulty, "row 35: the label is .* Likewise rows 36")
    cohort = read_features(faulty, **skip)
    assert (cohort.classes, len(cohort.recordings)) == (("control", "patient"), 34)
    assert cohort.notes == ("Left out rows 35, 36, 37, 38, 39 and 1 more: the label is missing.",)
    assert len(read_features(faulty, **others[-1]).classes) == 3


@pytest.mark.parametrize("labels", [("none", "nodules"), ("none", "mild", "severe"), ("+", "-"), (0, 9), (7, 8, 9)])
def test_real_labels_that_look_missing(labels):
    rows = pd.DataFrame({"subject": range(len(labels)), "label": labels, "x": 1.5})
    assert set(read_features(rows).classes) == set(map(str, labels))


def test_nine_beside_zero_and_one_is_missing(table):
    refusal(read_features, table.assign(label=np.repeat([0, 1, 0, 1, 9], 8)), "the label is '9', which means missing")


@pytest.mark.parametrize("role", ["pair", "session", "device", "task"])
@pytest.mark.parametrize("word", ["NA", "none", 999])
def test_a_missing_value_joins_nobody(role, word, table):
    faulty = changed(table.assign(**{role: table.index // 4}), table.index >= 24, **{role: word})
    assert read_features(faulty).recordings[role].isna().sum() == 16


def test_session_999_among_others_is_real(table):
    assert read_features(table.assign(session=table.index * 27)).recordings["session"].notna().all()


def test_one_pair_for_all_the_unmatched(table):
    faulty = table.assign(pair=np.minimum(table.index // 4, 5))
    declare, vouch = refusal(read_features, faulty, "pair '5' holds 10 subjects")
    assert read_features(faulty, **declare).recordings["pair"].nunique() == 5
    assert read_features(faulty, **vouch).recordings["pair"].nunique() == 6


def test_subjects_called_like_a_missing_value_or_a_summary(table):
    names = ["NA", "Mean", "none", "Max", "SD", "Total", "N", *"abcdefghijklm"]
    cohort = read_features(table.assign(subject=np.repeat(names, 2)))
    assert set(cohort.recordings["subject"]) == set(names)
    assert len(cohort.notes) == 2


def test_rows_without_a_subject_are_not_one_person(table):
    faulty = changed(table, table.index.isin([1, 3, 5]), subject="NA")
    skip, vouch = refusal(read_features, faulty, "row 2: the subject is 'NA'")
    assert len(read_features(faulty, **skip).recordings) == 37
    assert len(read_features(faulty, **vouch).recordings) == 40


def test_a_label_is_not_guessed_for_a_visit_that_lacks_one(table):
    refusal(read_features, changed(table.assign(session=table.index % 2), table.index % 2 == 1, label=""), "row 2")


@pytest.mark.parametrize("code", [999, -99, 9999, -999, 99, 999.9])
def test_codes_in_thirty_columns_are_one_message(code):
    table = feature_table(columns=30).round(4)
    gaps = np.random.default_rng(0).random((80, 30)) < 0.03
    values = table.iloc[:, 2:]
    faulty = table.assign(**values.mask(gaps, code))
    declare, vouch = refusal(read_features, faulty, "looks like a code")
    assert read_features(faulty, **declare).table.equals(read_features(table.assign(**values.mask(gaps))).table)
    assert (read_features(faulty, **vouch).table == code).sum().sum() == gaps.sum()


def test_real_values_that_look_like_codes():
    random = np.random.default_rng(0)
    table = feature_table(50, 50, columns=1).assign(
        f2_hz=random.integers(700, 2400, 400),
        tilt_db=random.uniform(-110, -40, 400).round(1),
        voiced_percent=np.minimum(random.integers(60, 130, 400), 99),
        slope_sign=random.choice([-1, 0, 1, 2], 400),
    )
    table.loc[:1, ["f2_hz", "tilt_db"]] = [999, -99]
    assert not read_features(table).table.isna().any().any()
    table.loc[5, "x0"] = 999
    declare, _ = refusal(read_features, table, "row 6: '999.0' in column 'x0'")
    assert read_features(table, **declare).table.isna().sum().tolist() == [1, 0, 0, 0, 0]
    table.loc[:20, "f2_hz"] = 999
    refusal(read_features, table, "'f2_hz'", **declare)


def test_declared_codes_spare_the_subject(table):
    rows = changed(table.assign(age=50, site="a"), table.index < 2, subject=999, x0=999, age=0, site="UNK", x1="unk")
    cohort = read_features(rows, missing=[999, "age:0", "UNK"])
    assert cohort.recordings.iloc[0].fillna("")[["subject", "age", "site"]].tolist() == ["999", "", ""]
    assert cohort.table.isna().sum().tolist() == [2, 2, 0]


@pytest.mark.parametrize(("written", "meant"), [("HM", "mf"), ("HF", "mf"), ("MF", "mf"), ("WM", "fm")])
def test_m_is_a_woman_in_spanish(written, meant):
    rows = pd.DataFrame({"subject": [1, 2], "label": [0, 1], "sex": list(written), "x": 1.5})
    assert read_features(rows).recordings["sex"].tolist() == list(meant)


def test_a_label_with_and_without_its_hyphen(table):
    labels = ["covid"] * 20 + ["non-covid"] * 16 + ["Non covid"] * 4
    assert read_features(table.assign(label=labels)).classes == ("non-covid", "covid")


@pytest.mark.parametrize("rows", [pd.DataFrame(), pd.DataFrame({"subject": ["a"]})])
def test_a_table_with_nothing_to_read(rows):
    refusal(read_features, rows, "has no", label=None)


def test_ages_as_people_write_them(table):
    ages = read_features(
        table[:8].assign(age=["45 years", "45", "45y", "45,0", "45 yrs", "999", "NA", "-99"]), label=None
    )
    assert ages.recordings["age"].value_counts().to_dict() == {45: 5}
    faulty = table.assign(age=[">89", "30"] * 20)
    (declare,) = refusal(read_features, faulty, "row 1: age is '>89'")
    assert read_features(faulty, **declare).recordings["age"].mean() == 30


@pytest.mark.parametrize(
    ("cells", "beside", "values"),
    [
        (["1,234", "2,500"], "0,5", [1.234, 2.5]),
        (["1,234", "2,500"], "0.5", [1234, 2500]),
        (["1.234", "987"], "0,5", [1234, 987]),
        (["1,234", "987.5"], "1", [1234, 987.5]),
        (["1.234", "2.500"], "1", [1.234, 2.5]),
    ],
)
def test_other_cells_settle_a_mark(cells, beside, values):
    rows = pd.DataFrame({"subject": ["a", "b"], "label": [0, 1], "x": cells, "y": beside})
    assert read_features(rows).table["x"].tolist() == values


@pytest.mark.parametrize(
    ("cells", "beside", "readings"),
    [
        (["1,234", "2,500"], "1", [[1.234, 2.5], [1234, 2500]]),
        (["119.992", "2.500"], "0,5", [[119.992, 2.5], [119_992, 2500]]),
        (["1,5", "2.125"], "1", [[1.5, 2.125], [1.5, 2125]]),
        (["1,5", "2.5"], "1", [[1.5, 2.5]]),
    ],
)
def test_an_ambiguous_mark_can_be_read_either_way(cells, beside, readings):
    rows = pd.DataFrame({"subject": ["a", "b"], "label": [0, 1], "x": cells, "y": beside})
    remedies = refusal(read_features, rows, "is ambiguous")
    assert [read_features(rows, **remedy).table["x"].tolist() for remedy in remedies] == readings


@pytest.mark.parametrize("cells", [["1.2%", "0.012"], ["1.2 kHz", "900 Hz"], ["12 ms", "1 s"]])
def test_mixed_units_are_refused(cells, table):
    faulty = table.assign(x0=cells * 20)
    remedy = refusal(read_features, faulty, "in column 'x0' is not a number")[0]
    assert read_features(faulty, **remedy).table.columns.tolist()[-2:] == ["x1", "x2"]


def test_ids_that_are_one_number_are_one_person(table):
    assert (
        read_features(table.assign(subject=[f"{n // 2}{'.00' * (n % 2)}" for n in range(40)]))
        .recordings["subject"]
        .nunique()
        == 20
    )


@pytest.mark.parametrize("other", ["S-{:03}", "s {}", "S{}", "S_{:02}"])
def test_ids_that_differ_in_punctuation(other, table):
    faulty = table.assign(subject=[(other if n % 2 else "S{:03}").format(n // 2) for n in range(40)])
    faulty = pd.concat([faulty, faulty.assign(x0=0.5)])
    same, different = refusal(read_features, faulty, "differ only in leading zeros or punctuation")
    assert read_features(faulty, **same).recordings["subject"].nunique() == 20
    assert read_features(faulty, **different).recordings["subject"].nunique() == 40


def test_ids_that_excel_rounded(table):
    refusal(read_features, table.assign(subject=np.repeat(["1.23457E+11", "2.5E+11"], 20)), "Excel has rounded")


def test_every_role_under_another_name(table):
    theirs = {"age": "Age at visit", "sex": "Sexo", "device": "Mic", "session": "Nr", "task": "Vowel", "pair": "Match"}
    ours = table.assign(age=table.index + 20, sex=1, device=2, session=table.index % 2, task=3, pair=table.index // 4)
    cohort = read_features(ours.rename(columns=theirs), **theirs)
    pd.testing.assert_frame_equal(cohort.recordings, read_features(ours).recordings)
    assert cohort.table.columns.tolist() == ["x0", "x1", "x2"]


def test_the_label_from_the_id(table):
    coded = table.assign(subject=table["label"].str[:3] + "_" + table["subject"]).drop(columns="label")
    for options in ({}, {"label": "subject"}):
        cohort = read_features(coded, label_pattern="([a-z]+)_", subject_pattern="_(.*)", positive="pat", **options)
        assert cohort.classes == ("con", "pat")
        assert cohort.table.equals(read_features(table).table)
    refusal(read_features, coded, "row 21: 'con_.*does not match", label_pattern="(pat)")


def test_a_label_for_each_take(table):
    takes = table.assign(take=table.index % 2 + 1, label=table.index % 2)
    (remedy,) = refusal(read_features, takes, "is both '0' and '1'")
    assert remedy == {"session": "take"}
    assert read_features(takes, **remedy).recordings["session"].nunique() == 2


def test_two_columns_with_one_name(table):
    twice = table.set_axis(["subject", "label", "x0", "x 1", "x 1"], axis=1)
    both, neither = refusal(read_features, twice, "two columns called 'x 1'")
    assert read_features(twice, **both).table.columns.tolist() == ["x0", "x 1", "x 1 (2)"]
    assert read_features(twice, **neither).table.columns.tolist() == ["x0"]


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my audio").mkdir()
    files = [f"my audio/{'PD' if n % 2 else 'HC'}{n}.wav" for n in range(200)]
    for file in files:
        (tmp_path / file).touch()
    return pd.DataFrame({"path": files, "subject": range(200), "label": [file[9:11] for file in files]})


def paths_of(cohort):
    return cohort.recordings.index.tolist()


@pytest.mark.parametrize("column", ["ID", "Source", "Origin", "Folder"])
def test_a_column_named_like_one_of_ours_is_only_a_column(column, manifest):
    cohort = read_manifest(manifest.assign(**{column: "7"}))
    assert paths_of(cohort) == manifest["path"].tolist()
    assert list(cohort.rows()[0].extra.values()) == ["7"]


def test_the_files_under_another_name(manifest):
    assert paths_of(read_manifest(manifest.rename(columns={"path": "File name"}))) == manifest["path"].tolist()
    renamed = manifest.rename(columns={"path": "Sound file (wav)"}).assign(Kanal=1, Onset="08:00")
    (remedy,) = refusal(read_manifest, renamed, "no column 'path'")
    recording = read_manifest(renamed, channel="Kanal", columns={"start": "Onset"}, **remedy).rows()[0]
    assert (recording.channel, recording.extra) == (1, {"start": "08:00"})


def test_a_bare_list_of_files(manifest):
    cohort = read_manifest(manifest[["path"]], subject_pattern=r"\d+", label_pattern="[A-Z]+")
    assert cohort.recordings["label"].tolist() == manifest["label"].tolist()


@pytest.mark.parametrize("form", ["{}.wav", "{}", "C:\\Users\\ann\\{}.wav", "{}.nsp"])
def test_files_that_lie_elsewhere(form, manifest):
    faulty = manifest.assign(path=[form.format(file[9:-4]) for file in manifest["path"]])
    (remedy,) = refusal(read_manifest, faulty, "does not exist")
    assert paths_of(read_manifest(faulty, **remedy)) == manifest["path"].tolist()


def test_files_that_were_never_copied(manifest):
    faulty = manifest.assign(path=manifest["path"].mask(manifest.index >= 50, manifest["path"] + "x"))
    faulty["path"] = faulty["path"].str.replace(".wavx", "_b.wav")
    (remedy,) = refusal(read_manifest, faulty, "row 51: .* does not exist. Likewise rows 52.* 144 more")
    cohort = read_manifest(faulty, **remedy)
    assert paths_of(cohort) == manifest["path"][:50].tolist()
    assert cohort.dropped["label"].value_counts().to_dict() == {"HC": 75, "PD": 75}


@pytest.mark.parametrize("labels", [["PD", "PD"], ["PD", "NA"], ["", ""]])
def test_labels_unfit_for_a_study_still_allow_measuring(labels, manifest):
    rows = manifest.assign(label=labels * 100)
    with pytest.raises(NoLabels):
        read_manifest(rows)
    assert len(read_manifest(rows, label=None).recordings) == 200
