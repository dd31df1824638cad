"""What simulated cohorts share: they are ordinary files with a manifest that says they are simulated."""

import errno
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import pandas as pd
import soundfile

from vfml.datasets.cohort import Cohort
from vfml.datasets.manifest import read_manifest
from vfml.datasets.tables import write_table
from vfml.progress import say
from vfml.store.files import atomic
from vfml.store.keys import digest, file_digest
from vfml.store.settings import remember

MANIFEST = "manifest.csv"
SIMULATED = "Simulated data: this shows that the code works, not that a study replicates."


@dataclass(frozen=True, kw_only=True)
class Simulation(ABC):
    """Subclasses are frozen dataclasses whose fields decide every sample."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same fields give other files."""
    labelled: ClassVar[bool] = True

    seed: int = 0
    positive: str | None = None

    @abstractmethod
    def render(self, folder: Path) -> pd.DataFrame:
        """Write the recordings into ``folder`` and return the manifest's rows, with paths relative to it."""

    def write(self, folder: Path) -> Path:
        """Write the recordings and their manifest, and return the manifest's path."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            rows = self.render(folder)
        except soundfile.LibsndfileError as error:
            raise OSError(errno.ENOSPC, f"A recording could not be written ({error})", str(folder)) from None
        write_table(rows.assign(simulated=True), folder / MANIFEST)
        return folder / MANIFEST

    def cohort(self, cache: Path) -> Cohort:
        """The cohort, written under ``cache`` unless it is there and intact. One too large to keep overrides this."""
        folder = cache / "simulated" / f"{self.name}-{digest(self.version, self)[:16]}"
        if not (folder / _seal(folder)).exists():
            say(f"Simulating the cohort {self.name}")
            shutil.rmtree(folder, ignore_errors=True)
            with atomic(folder) as scratch:
                self.write(scratch)
                (scratch / _seal(scratch)).touch()
        cohort = read_manifest(folder / MANIFEST, label="label" if self.labelled else None, positive=self.positive)
        return remember(replace(cohort, name=self.name), self)


def _seal(folder: Path) -> str:
    """The name of an empty file that vouches for the folder's other files."""
    return "." + digest([file_digest(path) for path in sorted(folder.rglob("[!.]*")) if path.is_file()])
