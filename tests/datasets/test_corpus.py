import zipfile

import numpy as np
import pandas as pd
import pytest
from audio_files import as_int16, write_nsp, write_wfdb

from vfml.datasets.audio import read_audio
from vfml.datasets.meei import read_meei
from vfml.datasets.parkinson_ah import read_parkinson_ah
from vfml.datasets.svd import read_svd
from vfml.datasets.voiced import read_voiced
from vfml.errors import InputError

SOUND = np.sin(np.arange(800) / 5) / 3

SESSIONS = """AufnahmeID,AufnahmeTyp,AufnahmeDatum,Diagnose,SprecherID,Geburtsdatum,Geschlecht,Pathologien
1,n,1997-11-20,,10,1977-11-21,w,
2,p,1998-01-05,,20,1950-01-05,m,Reinke Ödem
3,p,1999-01-05,,20,1950-01-05,m,"Laryngitis, Reinke Ödem"
4,p,1999-02-05,,30,1960-06-01,w,Laryngitis
"""
VISITS = """PAT_ID\tVISITDATE\tFILE VOWEL 'AH'\tAGE\tSEX\tDIAGNOSIS\tFo
AXH000\t1/1/93\tAXH1NAL.NSP\t29\tF\tnormal voice\t200
ABC000\t1/1/93\tABC10AN.NSP\t50\tM\tvocal fold edema\t100
ABC000\t1/1/93\tABC10AN.NSP\t50\tM\thyperfunction\t100
ABC000\t1/1/94\tABC22AN.NSP\t51\tM\tparalysis\t100
\t1/1/93\tDEF05AN.NSP\t\tF\tvocal nodules\t210
"""


@pytest.fixture
def svd(tmp_path):
    (tmp_path / "voice_data.csv").write_text(SESSIONS, encoding="utf-8")
    # Session 3 has two diagnoses, so the download holds it twice.
    for folder, session in [("healthy", 1), ("Ödem", 2), ("Ödem", 3), ("Laryngitis", 3), ("Laryngitis", 4)]:
        for name in ("a_n.nsp", "i_h.nsp", "a_n-egg.egg"):
            write_nsp(tmp_path / folder / str(session) / "vowels" / f"{session}-{name}", as_int16(SOUND), 50_000)
    return tmp_path


@pytest.fixture
def meei(tmp_path):
    (tmp_path / "EXCEL50/TEXT").mkdir(parents=True)
    (tmp_path / "EXCEL50/TEXT/KAYCDALL.TXT").write_text(VISITS)
    vowels = [
        "NORM/AH/AXH1NAL.NSP",
        "pathol/ah/abc10an.nsp",
        *(f"PATHOL/AH/{x}AN.NSP" for x in ("ABC22", "DEF05", "XYZ01")),
    ]
    for name in [*vowels, "NORM/RAINBOW/AXH1NRL.NSP", "PATHOL/RAINBOW/ABC10RN.NSP"]:
        write_nsp(tmp_path / name, as_int16(SOUND), 25_000)
    return tmp_path


def test_svd_takes_speakers_and_ages_from_its_table(svd):
    cohort = read_svd(svd)
    assert cohort.classes == ("healthy", "pathological")
    assert cohort.recordings[["subject", "session", "sex", "age"]].to_numpy().tolist() == [
        ["10", "1", "f", 19],
        ["20", "2", "m", 48],
        ["20", "3", "m", 49],
        ["30", "4", "f", 38],
    ]


def test_svd_chooses_vowels_and_diagnoses(svd):
    assert set(read_svd(svd, vowel=["a", "i_h"]).recordings["task"]) == {"a_n", "i_h"}
    assert read_svd(svd, vowel=["a", "i_h"]).covariates == (*read_svd(svd).covariates, "task")
    assert list(read_svd(svd, diagnoses="reinke odem").recordings["session"]) == ["1", "2", "3"]
    classes = read_svd(svd, diagnoses=["Reinke", "laryngitis"], label="diagnosis").recordings
    assert dict(zip(classes["session"], classes["label"], strict=True)) == {
        "1": "healthy",
        "2": "Reinke",
        "4": "laryngitis",
    }
    assert read_svd(svd, diagnoses="Ödem", label="diagnosis").classes == ("healthy", "Ödem")


def add_sessions(folder, diagnoses, tasks=("a_n",)):
    """Patients, each a speaker of her own, from a mapping of session to diagnosis."""
    with (folder / "voice_data.csv").open("a", encoding="utf-8") as table:
        for session, diagnosis in diagnoses.items():
            table.write(f'{session},p,1999-02-05,,{5000 + session},1960-06-01,w,"{diagnosis}"\n')
            for task in tasks:
                write_nsp(folder / f"{session}-{task}.nsp", as_int16(SOUND), 50_000)


def test_a_whole_name_wins_over_names_that_contain_it_and_the_rest_are_counted(svd):
    add_sessions(svd, {5: "Funktionelle Dysphonie", 6: "Hyperfunktionelle Dysphonie", 7: "Fibrom, Dysphonie"})
    cohort = read_svd(svd, diagnoses="funktionelle dysphonie")
    assert list(cohort.recordings["session"]) == ["1", "5"]
    assert cohort.dropped.loc["6-a_n.nsp"].tolist() == ["5006", "pathological", "has none of dataset.diagnoses"]
    assert len(cohort.dropped) == 5
    assert list(read_svd(svd, diagnoses="funktionelle").recordings["session"]) == ["1", "5", "6"]
    both = read_svd(svd, diagnoses=["Dysphonie", "Funktionelle Dysphonie"], label="diagnosis")
    assert list(both.recordings["label"]) == ["healthy", "Funktionelle Dysphonie", "Dysphonie"]
    (svd / "5-a_n.nsp").unlink()
    with pytest.raises(InputError, match=r"No patient in .* has 'Funktionelle Dysphonie'"):
        read_svd(svd, diagnoses="Funktionelle Dysphonie")


def test_a_class_that_ends_up_empty_stops_the_run(svd):
    add_sessions(svd, {5: "Fibrom, Laryngitis", 139: "Cyste"})
    with pytest.raises(InputError, match=r"is left for 'Fibrom'.*has several"):
        read_svd(svd, diagnoses=["Fibrom", "Laryngitis", "Reinke"], label="diagnosis")
    with pytest.raises(InputError, match=r"is left for 'Cyste'.*electroglottograph"):
        read_svd(svd, diagnoses=["Cyste", "Laryngitis"])


def test_one_diagnosis_alone_can_be_measured(svd):
    (svd / "voice_data.csv").rename(svd / "Laryngitis" / "overview.csv")
    assert list(read_svd(svd / "Laryngitis", label=None).recordings["session"]) == ["3", "4"]


def test_svd_leaves_out_what_is_swapped_or_miscut(svd):
    tasks = ["a_n", "i_h", "phrase"]
    add_sessions(svd, dict.fromkeys([139, 141, 980, 1573, 1697], "Laryngitis"), tasks)
    swapped = [f"{session}-{task}.nsp" for session in (139, 141, 1697) for task in tasks]
    assert set(read_svd(svd, vowel=tasks).dropped.index) == {*swapped, "980-phrase.nsp", "1573-a_n.nsp"}


@pytest.mark.parametrize("layout", ["summary", "folders", "archives"])
def test_svd_finds_its_table_in_each_layout(svd, layout):
    expected = read_svd(svd).recordings.drop(columns="origin")
    header, *rows = SESSIONS.splitlines(keepends=True)
    only = {name: rows[2].replace('"Laryngitis, Reinke Ödem"', name) for name in ("Laryngitis", "Reinke Ödem")}
    parts = {"healthy": rows[0], "Laryngitis": only["Laryngitis"] + rows[3], "Ödem": rows[1] + only["Reinke Ödem"]}
    (svd / "voice_data.csv").rename(svd / "summary.csv")
    if layout != "summary":
        (svd / "summary.csv").write_text("my,own\n1,2\n")
    for name, part in parts.items():
        if layout == "folders":
            (svd / name / "overview.csv").write_text(header + part, encoding="utf-8")
        elif layout == "archives":
            (svd / "overview.csv").write_text(header + parts["healthy"], encoding="utf-8")  # the last one unpacked
            with zipfile.ZipFile(svd / f"{name}.zip", "w") as archive:
                archive.writestr("overview.csv", header + part)
    pd.testing.assert_frame_equal(read_svd(svd).recordings.drop(columns="origin"), expected)


def test_svd_explains_what_it_cannot_find(svd):
    with pytest.raises(InputError, match="Did you mean 'Laryngitis'"):
        read_svd(svd, diagnoses="laringitis")
    with pytest.raises(InputError, match=r"'u_l' \(dataset.vowel\)"):
        read_svd(svd, vowel="u_l")
    write_nsp(svd / "9-a_n.nsp", as_int16(SOUND), 50_000)
    with pytest.raises(InputError, match=r"9-a_n\.nsp.*speaker is unknown"):
        read_svd(svd)
    (svd / "voice_data.csv").unlink()
    with pytest.raises(InputError, match=r"holds no voice_data\.csv"):
        read_svd(svd)


def test_meei_joins_visits_and_keeps_files_without_a_row(meei):
    rows = read_meei(meei).recordings.set_index("session")
    subjects = {"ABC10": "ABC000", "ABC22": "ABC000", "AXH1N": "AXH000", "DEF05": "DEF05", "XYZ01": "XYZ01"}
    assert rows["subject"].to_dict() == subjects
    assert rows.loc["ABC10", ["diagnosis", "age", "sex"]].tolist() == ["vocal fold edema, hyperfunction", 50, "m"]
    assert list(rows.index[rows["label"] == "healthy"]) == ["AXH1N"]


def test_meei_passages_take_their_vowels_rows(meei):
    assert list(read_meei(meei, task="rainbow").recordings["subject"]) == ["ABC000", "AXH000"]
    assert list(read_meei(meei, diagnoses=["edema"]).recordings["session"]) == ["ABC10", "AXH1N"]
    with pytest.raises(InputError, match="holds NORM and PATHOL"):
        read_meei(meei / "EXCEL50")


def test_voiced_reads_its_descriptions(tmp_path):
    for name, age, diagnosis in [
        ("voice001", "32", " Hyperkinetic  dysphonia (Nodule) "),
        ("voice002", "NU", "healthy"),
    ]:
        write_wfdb(tmp_path / f"{name}.dat", SOUND, 8000)
        (tmp_path / f"{name}-info.txt").write_text(
            f"ID\t{name}\r\nAge:\t{age}\r\nGender:\tm\r\nDiagnosis:\t{diagnosis}\r\n"
        )
    rows = read_voiced(tmp_path).recordings
    assert rows["diagnosis"].tolist() == ["hyperkinetic dysphonia (nodule)", "healthy"]
    np.testing.assert_array_equal(rows["age"], [32, np.nan])
    write_wfdb(tmp_path / "voice003.dat", SOUND, 8000)
    (tmp_path / "voice003-info.txt").write_text("Diagnosis:\thyperkinetic dysphonia\n")
    assert len(read_voiced(tmp_path, diagnoses="hyperkinetic dysphonia").recordings) == 3  # with the remark too
    (tmp_path / "voice002-info.txt").unlink()
    with pytest.raises(InputError, match=r"voice002-info\.txt"):
        read_voiced(tmp_path)


@pytest.mark.parametrize(("vowel", "manifest"), [("a_n", "vowels.csv"), ("phrase", "sentences.csv")])
def test_real_svd_agrees_with_its_manifests(data, vowel, manifest):
    cohort = read_svd(data / "svd", vowel=vowel)
    rows = cohort.recordings.sort_index()
    assert list(cohort.dropped.index) == (["vowels/139-a_n.flac", "vowels/141-a_n.flac"] if vowel == "a_n" else [])
    expected = pd.read_csv(data / "svd" / manifest, dtype={"subject": str}, index_col="path").sort_index()
    expected = expected.drop(cohort.dropped.index)
    assert rows[["subject", "label", "sex"]].to_dict() == expected[["subject", "label", "sex"]].to_dict()
    assert (rows["age"] - expected["age"]).between(0, 1).all()  # The table's birthdays are set to the 1st.


def test_parkinson_ah_counts_a_file_that_its_workbook_lacks(tmp_path):
    people = pd.DataFrame({"Sample ID": ["ann", "bo"], "Label": ["HC", "PwPD"], "Age": 60, "Sex": "F"})
    people.to_excel(tmp_path / "Demographics_age_sex.xlsx", index=False)
    for name in ("ann", "bo", "cy"):
        (tmp_path / f"{name}.wav").touch()
    assert list(read_parkinson_ah(tmp_path).dropped.index) == ["cy.wav"]


def test_real_voiced_and_parkinson_counts(data):
    voiced = read_voiced(data / "voiced").recordings
    assert voiced["label"].value_counts().to_dict() == {"pathological": 151, "healthy": 57}
    samples = read_audio(voiced["path"].iloc[0])[0]
    assert samples[0] == 0
    assert 0.3 < np.abs(samples).max() <= 1
    parkinson = read_parkinson_ah(data / "parkinson_ah")
    assert parkinson.classes == ("HC", "PwPD")
    assert parkinson.recordings["label"].value_counts().to_dict() == {"HC": 41, "PwPD": 40}
