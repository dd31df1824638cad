import json

import numpy as np
import pandas as pd
import pytest
from neck_signals import RATE, glides, quiet, talk, voice, write

from vfml.datasets.manifest import read_manifest
from vfml.datasets.sources import cohort_of_files
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.exports.measures import export
from vfml.features.ambulatory.extractor import Ambulatory
from vfml.features.extraction import Extraction, extract
from vfml.signals.ambulatory import airflow_simulation as laboratory


def exported(source, out, jobs=1, **settings):
    cohort = read_manifest(source) if source.suffix == ".csv" else cohort_of_files(source, Ambulatory.suffixes)
    extraction = Extraction.start(Ambulatory(**settings), cohort, engine=Engine(jobs))
    out.mkdir()
    export(extraction, out)
    return json.loads((out / "summary.json").read_text())


def test_one_recording_gives_frames_windows_and_summary(tmp_path):
    path = write(tmp_path / "day.wav", np.concatenate([quiet(2), voice(200, 3, level_dbfs=-30), quiet(5)]))
    summary = exported(path, tmp_path / "out", 2, spl_slope=1.2, spl_offset_db=116, sex="f", profile=False)
    frames = pd.read_parquet(tmp_path / "out" / "frames.parquet")
    np.testing.assert_allclose(frames["time_s"], 0.025 + 0.05 * np.arange(200))
    assert frames.index[frames["voiced"]].tolist() == list(range(40, 100))
    assert frames.loc[~frames["voiced"], ["f0_hz", "cpp_db", "tilt_db_per_octave", "lh_ratio_db"]].isna().all(axis=None)
    assert (summary["phonation_time_s"], summary["cycle_dose"], summary["spl_db_mean"]) == pytest.approx(
        (3, 600, 80), 1e-3
    )
    assert pd.read_csv(tmp_path / "out" / "windows.csv")["phonation_percent"].tolist() == [pytest.approx(30)]


@pytest.mark.parametrize("samples", [quiet(3), quiet(0.01), voice(seconds=0.5)])
def test_little_or_no_voice_is_reported_and_no_spl_is_invented(tmp_path, samples):
    summary = exported(write(tmp_path / "day.wav", samples), tmp_path / "out")
    assert summary["windows"] == 0
    assert summary["distance_dose_m"] is None
    assert "No SPL calibration" in (tmp_path / "out" / "profile.html").read_text()
    assert "spl_db" not in pd.read_parquet(tmp_path / "out" / "frames.parquet")


def test_a_profile_with_calibrations_ratings_and_a_pause(tmp_path):
    speaker = laboratory.Speaker()
    lab = speaker.record(laboratory.soft_to_loud(200))
    day = speaker.record([laboratory.Pulses(180 + 4 * n, 80 + 20 * n) for n in range(16)])[0].samples
    (tmp_path / "ratings.csv").write_text("time,effort,fatigue\n08:00,10,20\n08:01,,60\n")
    settings = {
        "calibration": write(tmp_path / "glides.wav", np.column_stack(glides())),
        "airflow": write(tmp_path / "<b>lab.wav", np.column_stack([signal.samples for signal in lab])),
        "ratings": tmp_path / "ratings.csv",
        "mic_offset_db": 110,
        "acc_full_scale_cm_per_s2": laboratory.ACC_FULL_SCALE_CM_PER_S2,
        "flow_full_scale_ml_per_s": laboratory.FLOW_FULL_SCALE_ML_PER_S,
    }
    path = write(tmp_path / "day.wav", np.concatenate([day, np.zeros(70 * RATE), day]))
    summary = exported(path, tmp_path / "out", start="08:00", window_s=5, **settings)
    assert summary["monitored_time_s"] == pytest.approx(40, abs=0.2)
    assert summary["spl_calibration"]["slope"] == pytest.approx(1.3, abs=0.02)
    assert summary["ac_flow_ml_per_s_mean"] == pytest.approx(230, rel=0.1)
    assert len(pd.read_parquet(tmp_path / "out" / "airflow.parquet")) > 1200
    page = (tmp_path / "out" / "profile.html").read_text()
    assert all(
        f"<h2>{title}" in page
        for title in ("Through the day", "SPL calibration", "Glottal airflow", "Airflow calibration")
    )
    assert "<b>lab" not in page


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("time,effort\n08:00,140\n", "row 2: effort is 140"),
        ("time,effort\nnoon,4\n", "'noon'"),
        ("time,mood\n08:00,4\n", "one of effort"),
    ],
)
def test_bad_ratings_are_named(tmp_path, text, fault):
    (tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(InputError, match=fault):
        exported(
            write(tmp_path / "day.wav", talk(2)), tmp_path / "out", ratings=tmp_path / "ratings.csv", start="08:00"
        )


def test_a_folder_of_days_gets_a_week(tmp_path):
    (tmp_path / "week").mkdir()
    for number in range(2):
        write(tmp_path / "week" / f"day{number}.wav", talk(8, seed=number))
    exported(tmp_path / "week", tmp_path / "out")
    assert "Over 2 days: voiced for 8 s of 16 s" in (tmp_path / "out" / "week.html").read_text()
    assert len(list((tmp_path / "out" / "days").glob("*/profile.html"))) == 2


def test_extracted_frame_tables_give_the_same_examples_as_the_waveforms(tmp_path):
    rows = [
        {
            "path": write(tmp_path / f"{n}.wav", talk(32, seed=n)).name,
            "subject": f"s{n}",
            "label": "ab"[n % 2],
            "spl_offset_db": 110,
        }
        for n in range(4)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    exported(tmp_path / "manifest.csv", tmp_path / "out", 2, sex="f", profile=False)
    waves = extract(read_manifest(tmp_path / "manifest.csv"), Ambulatory(window_s=4, sex="f"), engine=Engine(1))
    tables = extract(read_manifest(tmp_path / "out" / "manifest.csv"), Ambulatory(window_s=4), engine=Engine(1))
    pd.testing.assert_frame_equal(tables.features.reset_index(drop=True), waves.features.reset_index(drop=True))
    assert len(pd.read_csv(tmp_path / "out" / "subjects.csv")) == 4
    assert "Table 4" in (tmp_path / "out" / "groups.html").read_text()
