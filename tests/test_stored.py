"""What a release stored opens in every later one. ``stored/`` has a run, on simulated data, of each format version."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import vfml
from vfml.prediction import model
from vfml.store.runs import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, max(FORMAT_VERSION, model.FORMAT_VERSION) + 1))
def test_a_stored_run_still_predicts_and_ranks(version, tmp_path):
    run = shutil.copytree(STORED / "runs" / f"format{version}", tmp_path / "runs" / "old")
    rows = pd.read_csv(STORED / f"format{version}.csv")
    assert vfml.predict(run, rows)["probability"].tolist() == pytest.approx(rows["expected"].tolist())
    (board,) = vfml.leaderboard(tmp_path)
    assert set(board.rows["run"]) == {"old", "no voice"}
