"""Against real stores: the workspace's own, and an MLflow server on this machine."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from cohorts import feature_table

from vfml.cli.main import main
from vfml.store.workspace import Workspace
from vfml.tracking import log_run

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def runs_in(uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name("vfml").experiment_id])


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """A finished run, and a workspace whose store holds it."""
    folder = tmp_path_factory.mktemp("logged")
    feature_table(effect=1.5).to_csv(folder / "table.csv", index=False)
    words = [f"dataset.path={folder}/table.csv", f"workspace={folder}/workspace", f"out={folder}/run"]
    main(["dataset=table", *words, "cv.folds=4", "permutations=0", "engine.jobs=1"])
    return folder / "run", folder / "workspace"


def test_runs_started_at_once_are_all_recorded_and_their_models_load(table, tmp_path):
    command = [sys.executable, "-m", "vfml", *table, "engine.jobs=1"]
    processes = [subprocess.Popen([*command, f"seed={seed}", f"out=run{seed}"], cwd=tmp_path) for seed in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    moved = (tmp_path / "vfml_workspace").rename(tmp_path / "Büro a=1")
    subprocess.run([sys.executable, "-m", "vfml", "log", f"workspace={moved}"], check=True)
    client, runs = runs_in(f"sqlite:///{moved}/mlflow.db")
    assert sorted(run.data.params["seed"] for run in runs) == ["0", "1", "2"]
    (run,) = (run for run in runs if run.data.params["seed"] == "0")
    assert run.data.metrics["auc"] == json.loads((tmp_path / "run0/metrics.json").read_text())["auc"]["value"]
    assert len(client.get_metric_history(run.info.run_id, "trial.inner_score")) == 3
    assert {"report.html", "model"} <= {item.path for item in client.list_artifacts(run.info.run_id)}

    from mlflow.pyfunc import load_model

    import vfml

    rows = pd.read_csv(tmp_path / "table.csv")
    pd.testing.assert_frame_equal(
        load_model(f"{run.info.artifact_uri}/model").predict(rows), vfml.predict(tmp_path / "run0", rows)
    )


@pytest.mark.parametrize("killed_at", ["create_experiment", "log_batch", "delete_run", "delete_experiment"])
def test_a_move_that_was_cut_short_is_finished_even_after_another(logged, tmp_path, monkeypatch, killed_at):
    from mlflow import MlflowClient

    folder, original = logged
    first = shutil.copytree(original, tmp_path / "first")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(MlflowClient, killed_at, lambda *_: sys.exit())
        log_run(folder, Workspace(first))
    second = first.rename(tmp_path / "second")
    log_run(folder, Workspace(second))

    old_client, (before,) = runs_in(f"sqlite:///{original}/mlflow.db")
    client, (after,) = runs_in(f"sqlite:///{second}/mlflow.db")
    assert (after.data.params, after.data.metrics) == (before.data.params, before.data.metrics)
    assert after.data.tags == {**before.data.tags, "vfml.first_id": before.info.run_id}
    for name in ("run_name", "status", "start_time", "end_time"):
        assert getattr(after.info, name) == getattr(before.info, name)
    history = client.get_metric_history(after.info.run_id, "trial.inner_score")
    assert history == old_client.get_metric_history(before.info.run_id, "trial.inner_score")
    assert after.info.artifact_uri.startswith(second.as_uri())
    assert "report.html" in {file.path for file in client.list_artifacts(after.info.run_id)}
    assert {experiment.name for experiment in client.search_experiments()} == {"Default", "vfml"}


def test_a_server_that_was_down_gets_the_run_later_without_ids_or_paths(vfml, table, monkeypatch):
    with socket.socket() as placeholder:  # ours, and refusing connections until the server takes its port
        placeholder.bind(("127.0.0.1", 0))
        port = placeholder.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
        assert "`vfml log`" in vfml(*table, "out=private folder")
    assert Path("private folder/report.html").exists()
    arguments = ["--backend-store-uri", "sqlite:///server.db", "--port", str(port), "--workers", "1"]
    environment = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *arguments], env=environment, start_new_session=True
    )
    try:
        for _ in range(240):
            try:
                urllib.request.urlopen(f"{uri}/health").close()
                break
            except OSError:
                time.sleep(0.5)
        else:
            pytest.fail("the MLflow server did not start")
        vfml("log")
        vfml("log")
        client, (run,) = runs_in(uri)
        assert run.data.metrics["n_subjects"] == 20
        assert run.data.params["model"] == "lasso"
        assert client.list_artifacts(run.info.run_id) == []
        sent = json.dumps([run.data.params, run.data.tags, list(run.data.metrics)])
        assert not any(secret in sent for secret in ("table.csv", "private", str(Path.cwd()), "s13"))
    finally:
        os.killpg(server.pid, 9)
        server.wait()
