"""The only code that knows MLflow. It reads finished run folders, so a run can be logged at any later time."""

import csv
import gc
import json
import logging
import os
import re
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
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
        known = client.get_experiment_by_name(EXPERIMENT)
        location = None if _server() else (workspace.folder.resolve() / _ARTIFACTS).as_uri()
        experiment = known.experiment_id if known else client.create_experiment(EXPERIMENT, location, _TRAINING_VIEW)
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
        if not uri:
            _follow_move(store)
        return MlflowClient(uri or f"sqlite:///{store}")


def _follow_move(store: Path) -> None:
    """MLflow keeps absolute paths, and has no call to change them. Left alone, they would lead to the old workspace."""
    here = (store.parent / _ARTIFACTS).as_uri()
    with closing(sqlite3.connect(store, timeout=60)) as database, database:
        find = "SELECT artifact_location FROM experiments WHERE name = ? AND artifact_location != ?"
        for (old,) in database.execute(find, (EXPERIMENT, here)).fetchall():
            database.execute("UPDATE experiments SET artifact_location = ? WHERE name = ?", (here, EXPERIMENT))
            database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, here))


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
