import pandas as pd
import pytest
from cohorts import feature_table
from remedies import refusal

from vfml import InputError, read_features, read_manifest


@pytest.fixture
def manifest(tmp_path):
    def write(text, files=("a1.wav", "a2.wav", "b1.wav")):
        (tmp_path / "audio").mkdir(exist_ok=True)
        for name in files:
            (tmp_path / "audio" / name).touch()
        (tmp_path / "m.csv").write_text(text)
        return tmp_path / "m.csv"

    return write


def test_paths_are_relative_to_the_manifest_and_ids_stay_text(manifest):
    path = manifest("Path,Subject,Label,Site\naudio\\b1.wav,010,HC,x\n./audio/a2.wav,002,PD,y\naudio/a1.wav,002,PD,y\n")
    cohort = read_manifest(path)
    assert cohort.recordings.index.tolist() == ["audio/a1.wav", "audio/a2.wav", "audio/b1.wav"]
    assert cohort.recordings["subject"].tolist() == ["002", "002", "010"]
    assert cohort.rows()[0].path == path.parent / "audio/a1.wav"
    assert cohort.rows()[0].extra == {"site": "y"}


def test_the_subject_can_come_from_the_files_name(manifest):
    cohort = read_manifest(
        manifest("path,label\naudio/a1.wav,1\naudio/a2.wav,1\naudio/b1.wav,0\n"), subject_pattern=r"^(\D+)"
    )
    assert cohort.recordings["subject"].tolist() == ["a", "a", "b"]


def test_every_fault_is_listed_at_once(manifest):
    rows = ["audio/a1.wav,a,1,p1", "audio/a1.wav,b,0,p1", "audio/A2.WAV,a,1,p2", ",c,,", "audio/b1.wav,d,0,"]
    with pytest.raises(InputError) as caught:
        read_manifest(manifest("\n".join(["path,subject,label,pair", *rows])))
    for expected in (
        "row 3: 'audio/a1.wav' is already listed in row 2",
        "Did you mean 'a2.wav'",
        "row 5: the path is empty",
        "row 5: the label is empty",
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (("healthy", "edema"), "edema"),
        (("HC", "PD"), "PD"),
        (("case", "control"), "case"),
        (("0", "1"), "1"),
        (("covid", "non-covid"), "covid"),
        (("normal", "nodules"), "nodules"),
        ((True, False), "True"),
        ((1.0, 0.0), "1"),
    ],
)
def test_the_disorder_is_the_positive_class(labels, positive):
    assert read_features(pd.DataFrame({"subject": ["a", "b"], "label": labels, "x": [1.0, 2.0]})).classes[1] == positive


def test_positive_sets_one_class_against_the_rest():
    table = pd.DataFrame({"subject": list("abc"), "label": ["PVH", "NPVH", "control"], "x": [1.0, 2.0, 3.0]})
    assert read_features(table, positive="pvh").classes == ("not PVH", "PVH")
    with pytest.raises(InputError, match="Did you mean 'control'"):
        read_features(table, positive="contrl")


def test_covariates_and_ids_are_never_features():
    table = feature_table(columns=2).assign(Age=40, gender=1, device=2, session=1, record_id=range(80), note="fine")
    cohort = read_features(table)
    assert cohort.table.columns.tolist() == ["x0", "x1"]
    assert cohort.left_out == {"record_id": "an identifier", "note": "text"}


@pytest.mark.parametrize("form", ["P{}_{}", "P{}-take{}.wav", "{}r{}", "P{}_a_{}", "take{1}_P{0}", "P{0}_{2}_{1}"])
@pytest.mark.parametrize("repeated", [0, 1, 80])
def test_numbered_recordings_are_not_taken_for_people(form, repeated):
    table = feature_table()
    table["subject"] = [form.format(row // 4, row % 4, "aaii"[row % 4]) for row in range(80)]
    table = pd.concat([table, table[:repeated]])
    pattern, vouch = refusal(read_features, table, "recordings of 20 people")
    assert read_features(table, **pattern).recordings["subject"].nunique() == 20
    assert read_features(table, **vouch).recordings["subject"].nunique() == 80


@pytest.mark.parametrize("form", ["{1}_{0:03}", "{2}_S{0}", "vowel-{1}-S{0}", "{1}_{3}_{0}"])
def test_the_person_may_follow_the_task(form):
    ids = [form.format(row // 4, "aeiu"[row % 4], row % 4, "PD" if row < 40 else "HC") for row in range(80)]
    table = feature_table().assign(subject=ids)
    pattern, _ = refusal(read_features, table, "recordings of 20 people")
    assert read_features(table, **pattern).recordings["subject"].nunique() == 20


@pytest.mark.parametrize(("header", "repeated"), [("Patient ID", 0), ("Pat-Nr", 1), ("id_paciente", 80)])
def test_a_counter_is_not_taken_for_the_subject(header, repeated):
    table = feature_table().rename(columns={"subject": header}).assign(subject=range(80))
    table = pd.concat([table, table[:repeated]])
    named, vouch = refusal(read_features, table, f"'{header}' names only 20 people")
    assert read_features(table, **named).recordings["subject"].nunique() == 20
    assert read_features(table, **vouch).recordings["subject"].nunique() == 80


@pytest.mark.parametrize(
    "name",
    [
        lambda k: f"S{k:03}",
        lambda k: f"{'PD' if k < 40 else 'HC'}_{k % 40}",
        lambda k: f"site{k // 10}_{k}",
        lambda k: f"{'PD' if k < 40 else 'HC'}_S{k % 40}",
        lambda k: f"PA_{k:03}" if k < 40 else f"HC_{7 * k}" if k < 65 else f"HC_B{k}_1",
        lambda k: f"P{k}_{'FM'[k % 2]}",
        lambda k: f"{2018 + k % 5}-{k // 5}",
    ],
)
def test_ordinary_ids_pass(name):
    table = feature_table(40, 40, rows=1).assign(subject=[name(k) for k in range(80)])
    assert len(read_features(table).recordings) == 80


def test_a_dataframe_names_files_from_the_working_folder(manifest, monkeypatch):
    path = manifest("path,subject,label\naudio/a1.wav,a,1\naudio/b1.wav,b,0\n")
    monkeypatch.chdir(path.parent)
    assert read_manifest(pd.read_csv(path)).recordings["path"].equals(read_manifest(path).recordings["path"])
