"""Against real stores: the workspace's own, and an MLflow server on this machine."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pandas as pd
import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def runs_in(uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name("vfml").experiment_id])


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
