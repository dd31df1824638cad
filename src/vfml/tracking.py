"""The only code that knows MLflow. It reads finished run folders, so a run can be logged at any later time."""

import csv
import gc
import json
import logging
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from vfml.store.files import atomic
from vfml.store.outputs import written_files
from vfml.store.runs import read_run
from vfml.store.workspace import Workspace

EXPERIMENT = "vfml"
_TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}
_ARTIFACTS = "mlflow_artifacts"
_MOVED = "vfml before a move"  # begins the name of an experiment whose runs are to be copied
_FIRST_ID = "vfml.first_id"  # on a copy, the id with which the run was first logged
_PRIVATE = re.compile(r"(^|\.)(path|out|input|run|workspace|address|subject_pattern|.*_(dir|file|folder))$")
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def log_run(folder: Path, workspace: Workspace, *, share_files: bool = False) -> str:
    """Log a finished run once, to the workspace's store or to ``MLFLOW_TRACKING_URI``, and return its MLflow id.

    A server gets settings and aggregate results. It gets paths and the run's files only with ``share_files``.
    """
    client = _client(workspace)
    from mlflow.entities import Metric, Param

    record, metrics = read_run(folder)
    private = _server() is not None and not share_files
    identity = f"{record['key']}-{record['started']}"
    with workspace.lock("mlflow"):
        artifacts = workspace.folder.resolve() / _ARTIFACTS
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            _follow_move(client, artifacts)
        experiment = _experiment(client, artifacts)
        for earlier in client.search_runs([experiment], f"tags.`vfml.run` = '{identity}'"):
            if earlier.info.status == "FINISHED":
                return earlier.info.run_id
            client.delete_run(earlier.info.run_id)
        tags = {
            "vfml.run": identity,
            "simulated": str(metrics["simulated"]).lower(),
            "finding": metrics.get("finding", ""),
        }
        settings = dict(_flat(yaml.safe_load((folder / "config.yaml").read_bytes())))
        settings |= {name: record[name] for name in ("model", "features", *([] if private else ["dataset"]))}
        if private:
            settings = {
                key: value
                for key, value in settings.items()
                if not (_PRIVATE.search(key) or re.search(r"[/\\]", str(value)))
            }
        else:
            tags |= {
                "vfml.folder": str(folder.resolve()),
                "mlflow.note.content": "\n".join(f"    {line}" for line in record["summary"]),
            }
        name = f"{record['model']}, {record['features']}" if private else record["name"]
        started, ended = int(1000 * record["started"]), int(1000 * (record["started"] + record["seconds"]))
        run = client.create_run(experiment, started, tags, name + " (simulated)" * metrics["simulated"]).info.run_id
        numbers = [
            (key.removesuffix(".value"), value, 0) for key, value in _flat(metrics) if isinstance(value, int | float)
        ]
        client.log_batch(
            run,
            [Metric(_key(key), float(value), ended, step) for key, value, step in [*numbers, *_trials(folder)]],
            [Param(_key(key), str(value)[:500]) for key, value in settings.items() if value is not None],
        )
        for file, owner in [] if private else written_files(folder).items():
            if owner == record["key"] and (folder / file).is_file():
                client.log_artifact(run, str(folder / file), file.rpartition("/")[0] or None)
        client.set_terminated(run, end_time=ended)
    return run


class Tracker:
    """Logs from a second process, which imports MLflow and opens the store while the study runs."""

    def __init__(self, workspace: Workspace, *, share_files: bool = False) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(workspace.folder), str(int(share_files))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def log(self, folder: Path) -> str | None:
        """``None``, or why the run could not be logged."""
        assert self._process.stdin and self._process.stdout
        try:
            print(json.dumps(str(folder)), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            return "MLflow could not be started"

    def close(self) -> None:
        self._process.terminate()
        with suppress(OSError):
            self._process.communicate()


class _Pyfunc:
    """Takes a table of features, or one with the column ``path``."""

    def __init__(self, folder: str) -> None:
        from vfml.prediction.model import Model

        self.model = Model.load(folder)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        import pandas as pd

        from vfml.prediction.apply import predict

        if self.model.extractor is None or "path" not in model_input:
            return predict(self.model, model_input)
        return pd.concat([predict(self.model, path) for path in model_input["path"]], ignore_index=True)


_load_pyfunc = _Pyfunc  # the name that MLflow looks for


def _server() -> str | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    return uri if uri and not uri.startswith("sqlite:") else None


def _client(workspace: Workspace) -> Any:
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")  # read when MLflow is imported
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    store = workspace.folder.resolve() / "mlflow.db"
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    with workspace.lock("mlflow"):
        # Built under another name, so that a kill cannot leave a store with half its tables.
        if not uri and not store.exists():
            with atomic(store) as scratch:
                MlflowClient(f"sqlite:///{scratch}")
        return MlflowClient(uri or f"sqlite:///{store}")


def _experiment(client: Any, artifacts: Path) -> str:
    """The id of the experiment to log to, which is made if need be."""
    if known := client.get_experiment_by_name(EXPERIMENT):
        return known.experiment_id
    return client.create_experiment(EXPERIMENT, None if _server() else artifacts.as_uri(), _TRAINING_VIEW)


def _follow_move(client: Any, artifacts: Path) -> None:
    """Copy the runs of a moved workspace to a new experiment: MLflow keeps absolute paths, and cannot change them.

    Each step can be repeated, and what is old goes last, so the next call finishes what a kill cut short.
    """
    known = client.get_experiment_by_name(EXPERIMENT)
    if known and known.lifecycle_stage == "active" and known.artifact_location != artifacts.as_uri():
        client.rename_experiment(known.experiment_id, f"{_MOVED} ({known.experiment_id})")
    for stale in client.search_experiments(filter_string=f"name LIKE '{_MOVED} (%)'"):
        experiment = _experiment(client, artifacts)
        for key, value in stale.tags.items():
            client.set_experiment_tag(experiment, key, value)
        while page := client.search_runs([stale.experiment_id]):
            for run in page:
                copy_id = _copy_run(client, run, experiment)
                with suppress(FileNotFoundError):  # moved already, or it had no files
                    (artifacts / run.info.run_id).rename(artifacts / copy_id)
                client.delete_run(run.info.run_id)
        client.delete_experiment(stale.experiment_id)


def _copy_run(client: Any, run: Any, experiment: str) -> str:
    """Make or complete the copy of ``run`` in ``experiment``, without its files, and give the copy's id."""
    from mlflow.entities import Param

    tags = {_FIRST_ID: run.info.run_id, **run.data.tags}
    begun = client.search_runs([experiment], f"tags.`{_FIRST_ID}` = '{tags[_FIRST_ID]}'")
    copy = begun[0] if begun else client.create_run(experiment, run.info.start_time, tags, run.info.run_name)
    metrics = [point for key in run.data.metrics for point in client.get_metric_history(run.info.run_id, key)]
    client.log_batch(copy.info.run_id, metrics, [Param(key, value) for key, value in run.data.params.items()])
    if run.info.end_time is not None:
        client.set_terminated(copy.info.run_id, run.info.status, run.info.end_time)
    return copy.info.run_id


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def _key(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.\- ]|\.\.+", "_", name)[:250]


def _trials(folder: Path) -> Iterator[tuple[str, float, int]]:
    """The final model's search, as one step per trial."""
    with suppress(FileNotFoundError), (folder / "tables" / "trials.csv").open(encoding="utf-8") as file:
        for step, row in enumerate(csv.DictReader(file)):
            for name, cell in row.items():
                with suppress(ValueError):
                    yield f"trial.{'number' if name == 'trial' else name}", float(cell), step


def _serve(workspace: Workspace, share_files: bool) -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # it has until the report is written, which leaves a core free
    gc.disable()  # a short life, spent mostly on imports
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a half-built store is cleared away
    replies, sys.stdout = sys.stdout, sys.stderr
    with suppress(Exception):  # met again, and reported, when there is a run to log
        _client(workspace)
    for line in sys.stdin:
        try:
            log_run(Path(json.loads(line)), workspace, share_files=share_files)
            problem = None
        except Exception as error:  # whatever MLflow raises, the run itself is safe in its folder
            problem = str(error).strip().partition("\n")[0][:200]
        print(json.dumps(problem), file=replies, flush=True)


if __name__ == "__main__":
    try:
        _serve(Workspace(Path(sys.argv[1])), sys.argv[2] == "1")
    finally:
        os._exit(0)  # all is committed, and unloading MLflow takes a second
