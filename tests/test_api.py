"""The Python API as a notebook's user meets it."""

import inspect
import subprocess
import sys

import pandas as pd
import pytest
from cohorts import feature_table

import vfml
from vfml.datasets.simulated_voices import SimulatedVowels

QUICK = {"cv": vfml.CV(folds=3), "permutations": 0, "engine": vfml.Engine(1)}


def test_every_public_name_completes_before_anything_is_imported():
    code = "import sys, vfml; assert {'evaluate', 'load'} <= set(dir(vfml)) and 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", vfml.__all__)
def test_every_public_name_documents_its_parameters_result_and_an_example(name):
    public = getattr(vfml, name)
    text = inspect.getdoc(public)
    assert ">>> " in text
    if inspect.isfunction(public):
        assert "\nReturns\n" in text
    if "\nParameters\n" in text or inspect.isfunction(public):
        named = {word.strip("*,") for line in text.splitlines() if line[:1] != " " for word in line.split()}
        assert set(inspect.signature(public).parameters) - {"args"} <= named
    else:
        assert "\nAttributes\n" in text


def test_results_show_themselves_briefly_and_keep_users_text_as_text(tmp_path):
    table = feature_table(effect=2).replace({"patient": "<b>ill", "s1": "=1+1", "s2": "007"})
    table.to_csv(tmp_path / "<i>.csv", index=False)
    result = vfml.evaluate(tmp_path / "<i>.csv", "lasso", **QUICK | {"permutations": 19})
    run = vfml.load(vfml.save(result, tmp_path / "runs" / "one").parent)
    external = vfml.validate(run, feature_table(effect=2, seed=1), cache=str(tmp_path / "cache"))
    for shown in (
        result,
        result.examples,
        result.examples.cohort,
        run,
        run.model,
        external,
        *vfml.leaderboard(tmp_path),
    ):
        assert len(repr(shown)) < 300
        assert "<b>" not in shown._repr_html_() and "<i>" not in shown._repr_html_()
    assert len(repr(result.permutations) + repr(result.confounders)) < 1000
    assert (run.finding, run.metrics["auc"]) == (result.finding, result.metrics["auc"])
    pd.testing.assert_frame_equal(run.predictions, result.predictions, check_dtype=False)


def test_paths_and_data_frames_serve_wherever_either_makes_sense(tmp_path):
    manifest = SimulatedVowels(subjects=8, duration_s=0.5).write(tmp_path)
    frame = pd.read_csv(manifest).assign(path=lambda rows: [tmp_path / name for name in rows["path"]])
    one = {"cache": str(tmp_path / "cache"), "engine": vfml.Engine(1)}
    examples = vfml.extract(str(manifest), "voice", **one)
    for source in (frame, tmp_path):
        assert vfml.extract(source, **one).features.to_numpy() == pytest.approx(
            examples.features.to_numpy(), nan_ok=True
        )
    assert vfml.check_cohort(manifest, **one).faults == []
    model = vfml.Model.of(vfml.evaluate(examples, **QUICK))
    by_frame, by_path = (vfml.predict(model, source, **one) for source in (frame[["path"]][:1], frame["path"][0]))
    assert by_frame["probability"].item() == by_path["probability"].item()
