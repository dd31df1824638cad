import json
from dataclasses import replace

import pandas as pd
import pytest

from vfml.datasets.cohort import Recording
from vfml.datasets.simulated_video import write_video
from vfml.datasets.sources import cohort_of_files
from vfml.datasets.video import write_image
from vfml.engine import Engine
from vfml.errors import InputError
from vfml.exports import measures
from vfml.features.extraction import Extraction
from vfml.features.hsv import HsvFeatures
from vfml.signals.video.synthesis import SimulatedLarynx

LARYNX = SimulatedLarynx(duration_s=0.08)


def export(target, out):
    features = HsvFeatures(fps=4000)
    out.mkdir()
    measures.export(Extraction.start(features, cohort_of_files(target, features.suffixes), engine=Engine(1)), out)


def test_an_image_sequence_gives_the_waveform_and_summary(tmp_path):
    for index, frame in enumerate(LARYNX.frames()):
        write_image(tmp_path / "frames" / f"{index}.bmp", frame)
    export(tmp_path / "frames", out := tmp_path / "out")
    gaw, summary = pd.read_csv(out / "gaw.csv"), json.loads((out / "summary.json").read_text())
    voiced = gaw[gaw["voiced"]]
    assert gaw["time_s"].to_numpy() == pytest.approx(LARYNX.time_s)
    assert voiced["area_px"].to_numpy() == pytest.approx(LARYNX.area_px()[voiced.index], abs=50)
    assert (voiced["left_area_px"] + voiced["right_area_px"] - voiced["area_px"]).abs().max() < 0.02
    assert summary["f0_hz"] == pytest.approx(LARYNX.f0_hz, rel=0.01)
    assert summary["voiced_segments"][0]["onset_s"] == pytest.approx(0.03, abs=0.01)
    assert len(list(out.glob("kymogram_*.png"))) == 5 and (out / "figures" / "phonovibrogram.pdf").exists()


def test_a_still_video_stops_alone_and_is_noted_among_others(tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_video(folder / "still.avi", replace(LARYNX, amplitude=0).frames())
    with pytest.raises(InputError, match=r"still\.avi: no vibration"):
        export(folder / "still.avi", tmp_path / "one")
    write_video(folder / "brief.avi", replace(LARYNX, duration_s=0.004, f0_hz=150, voiced_s=((-1, 1),)).frames())
    export(folder, tmp_path / "all")
    table = pd.read_csv(tmp_path / "all" / "features.csv")
    assert table["f0_hz"].isna().all() and (tmp_path / "all" / "brief" / "gaw.csv").exists()
    assert "too short" in table["notes"][0] and "no vibration" in table["notes"][1]


def test_features_ignore_the_side_and_the_distance_of_the_endoscope(tmp_path):
    larynx = replace(LARYNX, right_mobility=0.5, left_lag=0.08, gap=0.05, duration_s=0.1)
    near = replace(larynx, height_px=192, width_px=144, length_px=96)
    write_video(tmp_path / "far.avi", larynx.frames())
    write_video(tmp_path / "near.avi", (frame[:, ::-1].copy() for frame in near.frames()))
    first, second = (
        HsvFeatures(fps=4000).measure(Recording.of(tmp_path / f"{n}.avi")).values.iloc[0] for n in ("far", "near")
    )
    names = [
        "open_quotient",
        "amplitude_symmetry",
        "phase_asymmetry",
        "stiffness_per_cycle",
        "middle_amplitude_percent",
    ]
    assert first[names].to_numpy() == pytest.approx(second[names].to_numpy(), rel=0.15)
    assert not first.index.str.contains("_px").any()
