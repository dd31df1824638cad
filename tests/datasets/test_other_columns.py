"""Which columns of a user's table are features, which are covariates, and which are left out."""

import numpy as np
import pandas as pd
import pytest
from cohorts import feature_table
from remedies import refusal

import vfml
from vfml import InputError, read_features, read_manifest
from vfml.datasets.other_columns import OF_FEATURE_SETS
from vfml.datasets.vocabulary import Kind, kind_by_name
from vfml.features.ambulatory.sensor import SENSOR_COLUMNS

IDS = """No, No., Nr, ...1, Unnamed: 0, PatientID, patient_no, Pat-Nr, MRN, Case #, Sl. No, S/N, record_id,
    ID paciente, Probandennummer, filter_$, CASENUM, voice_form_complete, redcap_event_name, row number, 编号"""
CLINICAL = """UPDRS, MDS-UPDRS III, motor_UPDRS, UPDRS speech, VHI, VHI-10, Voice Handicap Index, GRBAS_G,
    CAPE-V pitch, Hoehn & Yahr, H&Y, diagnosis, Diagnose, group, disease duration, years_since_diagnosis,
    age at onset, LEDD, Medikation, severity, MoCA, ICD10"""
COVARIATES = """birth_year, Geburtsjahr, age_months, BMI, Height (cm), smoker, pack-years, Raucher, fumador, site,
    SiteID, centre, Hospital, microphone, Gerät, room, corpus, duration, Duration (s), Aufnahmedauer, recording level,
    level_dbfs, sampleRate, sampling frequency, noise floor, recording_date, years of education, 身高"""
MEASURES = """mean_intensity, number_of_pulses, pause_duration, maximum phonation time, voicing_percentage, average,
    x0, x19, X1, V7, MDVP:Fo(Hz), NHR, spread1, D2, DVB, SEG, PER, degree_of_voice_breaks, speech_rate,
    vowel_duration, f0_range, equivalentSoundLevel_dBp, MeanUnvoicedSegmentLength, audspec_lengthL1norm_sma_range,
    F1 bandwidth, voice onset time, hnr_mic, pitch_male_z, peak_height, coverage, SNR, AVQI, embedding_412,
    region2_modulation_32to64hz_db, time_dose"""


def listed(names):
    return [name.strip() for name in names.split(",")]


def people(count=40, **columns):
    """Noise, with one row a subject and the patients first."""
    return feature_table(count // 2, count // 2, rows=1, columns=3).assign(**columns)


def run(table, **options):
    cohort = read_features(table, **options)
    return vfml.evaluate(cohort, "lasso", cv=vfml.CV(folds=4), permutations=39, engine=vfml.Engine(1))


def stop_for_leaks(table, **options):
    if faults := vfml.check_cohort(read_features(table, **options)).faults:
        raise InputError(*faults)


ILL = np.arange(40) < 20
NOISE = np.random.default_rng(3).normal(size=40)


def test_names_decide_the_role():
    names = [name for kind in (IDS, CLINICAL, COVARIATES, MEASURES) for name in listed(kind)]
    table = pd.concat([people()[["subject", "label"]], pd.DataFrame(dict.fromkeys(names, NOISE))], axis=1)
    cohort = read_features(table)
    assert set(cohort.table) == set(listed(MEASURES))
    assert [cohort.headers[name] for name in cohort.covariates] == listed(COVARIATES)
    assert cohort.left_out == dict.fromkeys(listed(IDS), "an identifier") | dict.fromkeys(
        listed(CLINICAL), "clinical information"
    )
    assert set(read_features(table, keep=["VHI", "no", "duration"]).table) >= {"VHI", "No", "duration"}


@pytest.mark.parametrize(
    ("age", "sex"), [("Patient age", "Sexo"), ("Edad", "PatientSex"), ("Age at visit", "Sex (f=0, m=1)")]
)
def test_age_and_sex_get_their_roles_under_other_names(age, sex):
    cohort = read_features(people(**{age: 50 + 10 * NOISE, sex: np.arange(40) % 2}))
    assert cohort.covariates == ("age", "sex")
    assert cohort.recordings["age"].mean() == pytest.approx(50 + 10 * NOISE.mean())


def test_values_betray_counters_years_rates_and_codes():
    random = np.random.default_rng(0)
    table = people(
        **{f"x{number}": NOISE + number for number in range(3, 12)},
        X=random.permutation(40) * 3,
        a=np.r_[1:21, 101:121],
        b=np.r_[1:21, 1:21],
        c=random.choice(900_000, 40) + 100_000,
        d=np.cumsum(random.integers(1, 50, 40)),
        e=random.integers(1940, 2000, 40),
        f=random.choice([16000, 44100], 40),
        g=random.integers(1, 4, 40),
        breathiness=random.integers(0, 100, 40),
        R=random.integers(0, 4, 40),
        hospital_number=random.permutation(40) + 7,
        roughness=NOISE,
        kq=random.integers(20, 80, 40),
        h=random.choice([22.05, 44.1], 40),
        Imax=random.integers(80, 110, 40),
        num_voice_breaks=random.integers(0, 3, 40),
    )
    cohort = read_features(table)
    assert list(cohort.table)[12:] == ["roughness", "Imax", "num_voice_breaks"]
    assert cohort.notes[0].startswith("Column 'kq' is left out")
    assert cohort.covariates == ("e", "f", "g", "h")
    assert list(cohort.recordings.select_dtypes("number")) == ["e", "f"]


def test_the_labels_own_column_is_no_covariate():
    assert read_features(people(task=np.where(ILL, "loud", "soft"), age=50 + NOISE), label="task").covariates == (
        "age",
    )


def test_a_long_numbered_series_is_a_vector_unless_it_is_a_questionnaire():
    table = people(**{f"{stem}_{number}": NOISE + number for stem in ("level", "vhi") for number in range(1, 11)})
    assert list(read_features(table).table)[3:] == [f"level_{number}" for number in range(1, 11)]


def test_what_never_varies_within_a_subject_is_no_measure():
    table = feature_table().assign(kq=np.repeat(NOISE[:20], 4), mpt=np.repeat(NOISE[20:], 4))
    assert list(read_features(table).left_out) == ["kq"]
    assert read_features(table, covariates="kq").covariates == ("kq",)


def test_text_is_a_covariate_unless_it_follows_the_label(tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(40)]
    for path in paths:
        path.touch()
    table = people(
        path=paths,
        site=np.where(ILL, "A", "B"),
        wing=np.where(NOISE + ILL > 0.5, "east", "west"),
        kind=np.where(ILL, np.where(NOISE > 0, "polyp", "cyst"), "fine"),
        side=np.where(ILL & (NOISE > -1), "left", ""),
        remark=[f"seen by {number}" for number in range(40)],
        recorded=[f"{1 + number % 28}.03.{2010 + number % 7}" for number in range(40)],
        mic_distance_cm=np.arange(40) % 3,
    )
    cohort = read_manifest(table)
    assert cohort.covariates == ("site", "wing", "recorded_in_years")
    assert cohort.recordings["recorded_in_years"].between(2010.1, 2016.3).all()
    assert [name for name, reason in cohort.left_out.items() if reason == "follows the label"] == ["kind", "side"]
    assert "dataset.covariates='[kind,side]'" in cohort.notes[0]
    assert read_manifest(table, covariates=["Kind", "x0"]).covariates[:4] == ("x0", "site", "wing", "kind")
    assert set(SENSOR_COLUMNS) - set(OF_FEATURE_SETS) == {"sex", "spl_slope", "spl_offset_db"}
    with pytest.raises(InputError, match="Did you mean 'wing'"):
        read_manifest(table, covariates="wings")
    with pytest.raises(InputError, match="cannot be a covariate"):
        read_manifest(table, covariates="label")


def test_features_that_know_only_a_numbered_site_are_confounded():
    site = np.where(np.arange(40) % 10 == 0, ~ILL, ILL) + 1
    table = people(site=site, weight=70 + NOISE, VHI=ILL * 50 + NOISE)
    result = run(table.assign(x0=table["x0"] + 5 * site))
    assert result.finding == "confounded"
    assert result.predictions["site"].value_counts().to_dict() == {"1": 20, "2": 20}
    assert result.predictions["table_weight"].mean() == pytest.approx(70 + NOISE.mean())
    assert run(table.assign(site=np.arange(40) % 2, x0=table["x0"] + 3 * ILL)).finding == "voice"


def test_a_numbered_site_can_be_held_out():
    cohort = read_features(people(Site=np.arange(40) % 4))
    result = vfml.evaluate(cohort, "lasso", cv=vfml.CV("leave_group_out", group="site"), permutations=0)
    assert result.predictions.groupby("site")["fold"].nunique().tolist() == [1] * 4


def test_a_model_keeps_the_columns_that_it_was_trained_on():
    table = people(Edad=50 + 10 * NOISE, UPDRS=20 + 5 * NOISE[::-1] + 8 * ILL)
    model = vfml.Model.of(run(table, keep=["Edad", "UPDRS"]))
    other = table.assign(x1=table["x1"] + NOISE, x2=table["x2"] - NOISE, subject=table["subject"] + "b")
    external = vfml.validate(model, other, permutations=0)
    assert list(external.examples.features) == ["x0", "x1", "x2", "Edad", "UPDRS"]
    assert sorted(external.predictions["score"]) == pytest.approx(sorted(vfml.predict(model, other)["score"]))


def test_check_gives_every_column_its_auc_and_role():
    table = people(smoker=ILL & (NOISE > 0), No=range(40), diagnosis=np.where(ILL, "polyp", ""), session=1)
    lines = [line.split() for line in vfml.check_cohort(table).lines]
    assert ["No", "1.00", "left", "out:", "an", "identifier"] in lines
    assert ["diagnosis", "1.00", "left", "out:", "clinical", "information"] in lines
    assert {line[0] for line in lines if line} >= {"smoker", "session", "x0", "x1", "x2"}


SWAPPED = np.where(np.isin(np.arange(40), [3, 30]), ~ILL, ILL)


@pytest.mark.parametrize(
    "column",
    [
        SWAPPED * 1,
        np.where(ILL & (NOISE > -0.5), np.rint(20 + 5 * NOISE), 0),
        SWAPPED + 0.03 * NOISE,
        np.where(ILL & (NOISE > -1), 20 + 5 * NOISE, 0),
        np.where(SWAPPED, NOISE, np.nan),
        np.rint(np.where(SWAPPED, 40 + 9 * NOISE, 8 + 2 * NOISE)),
    ],
)
def test_a_column_that_nearly_gives_the_label_away_stops_the_run(column):
    table = people(kq=column, zb=column, other=0.5)
    with pytest.raises(InputError, match=r"'kq'.*Likewise 'zb'.*dataset.ignore='\[other,kq,zb\]'"):
        stop_for_leaks(table, ignore="other")
    for remedy in refusal(stop_for_leaks, table, "chance cannot explain"):
        stop_for_leaks(table, **remedy)


@pytest.mark.parametrize(("size", "columns"), [(6, 8), (12, 8), (40, 8), (25, 2000)])
def test_a_strong_smooth_measure_stops_the_run_only_if_it_is_perfect(size, columns):
    for seed in range(3):
        table = feature_table(size, size, rows=1, columns=columns, effect=3, seed=seed)
        assert all("separates the classes perfectly" in fault for fault in vfml.check_cohort(table).faults)


def test_voice_breaks_may_be_zero_in_every_control():
    stop_for_leaks(people(degree_of_voice_breaks=np.where(ILL & (NOISE > -1), 3 + NOISE, 0)))


def test_the_shared_tables_keep_their_features(data):
    little = read_features(data / "tables/parkinsons.data", subject="name", subject_pattern=r"(.*)_\d+", label="status")
    sakar = read_features(data / "tables/sakar2013.csv", subject="subject_id", label="class_info")
    assert (little.table.shape[1], sakar.table.shape[1]) == (22, 26)
    assert sakar.left_out == {"UPDRS": "clinical information"}
    assert all(kind_by_name(name) in (None, Kind.MEASURE) for name in [*little.table, *sakar.table])
