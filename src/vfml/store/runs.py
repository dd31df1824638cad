"""A run's folder. It stands alone: tracking, the leaderboard and prediction read nothing else."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vfml import __version__
from vfml.errors import InputError
from vfml.store.files import read_versioned, write_json
from vfml.store.outputs import OutputFolder, written_files

FORMAT_VERSION = 1
"""Of ``run.json``, ``metrics.json`` and ``predictions.csv``."""
RECORD = "run.json"
SUMMARY_FILES = ("metrics.json", "predictions.csv", RECORD)


class Run(OutputFolder):
    """A run in progress. ``key`` identifies its data, settings and code: only the same run may use its folder again."""

    def __init__(self, folder: Path, key: str, name: str = "run") -> None:
        super().__init__(folder, key)
        self.refuse_foreign([*SUMMARY_FILES, "config.yaml", "report.html"])
        self.name = name
        self.started = time.time()

    @property
    def checkpoints(self) -> Path:
        """A folder for work that a rerun after a kill can resume from. ``finish`` removes it."""
        folder = self.folder.absolute() / f".checkpoints-{self.key[:12]}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def finished(self) -> bool:
        try:
            read_run(self.folder)
        except InputError:
            return False
        return all((self.folder / name).exists() for name, key in written_files(self.folder).items() if key == self.key)

    @contextmanager
    def undone_if_refused(self) -> Iterator[None]:
        """A user's mistake leaves nothing in the way of the corrected command. A kill leaves the work to resume."""
        (self.folder / RECORD).unlink(missing_ok=True)  # of a damaged run that is being made again
        try:
            yield
        except ValueError:
            shutil.rmtree(self.checkpoints)
            self.withdraw()
            with suppress(OSError):
                self.folder.rmdir()
            raise

    def finish(self, *, task: str, model: str, features: str, dataset: str, data_key: str, summary: list[str]) -> None:
        """Mark the run as complete, after everything else is written.

        Runs are ranked together only if they agree in ``data_key``, which stands for the cohort, labels and folds.
        ``summary`` is what the terminal shows.
        """
        record = {
            "format_version": FORMAT_VERSION,
            "vfml_version": __version__,
            "key": self.key,
            "name": self.name,
            "task": task,
            "model": model,
            "features": features,
            "dataset": dataset,
            "data_key": data_key,
            "summary": summary,
            "started": self.started,
            "seconds": time.time() - self.started,
        }
        with self.stage() as scratch:
            write_json(scratch / RECORD, record)
        shutil.rmtree(self.checkpoints)


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A finished run's record and metrics."""
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a finished run: it has no {RECORD}. Name the folder that a study printed.")
    return read_versioned(folder / RECORD, FORMAT_VERSION), read_versioned(folder / "metrics.json", FORMAT_VERSION)
