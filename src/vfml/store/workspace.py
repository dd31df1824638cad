"""The workspace: the cache, the runs and MLflow's store, in one folder that can be moved."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from vfml.errors import InputError
from vfml.store.files import atomic
from vfml.store.keys import digest
from vfml.store.runs import RECORD, SUMMARY_FILES

_ORIGIN = "folder.txt"
_WINDOWS_DEVICE = re.compile(r"^(con|prn|aux|nul|(?:com|lpt)\d)(?=\.|$)", re.IGNORECASE)  # no file can be named so


@dataclass(frozen=True)
class Workspace:
    folder: Path

    def __post_init__(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"workspace={self.folder} is a file. Name a folder.")

    @property
    def cache(self) -> Path:
        return self.folder.absolute() / "cache"  # workers may run in another folder

    def output(self, kind: str, name: str, key: str) -> Path:
        """The default folder of a command's output."""
        return self.folder / kind / f"{safe_name(name)}-{key[:8]}"

    @contextmanager
    def lock(self, name: object) -> Iterator[None]:
        """Held by one process at a time, and released by the system if that one is killed."""
        with FileLock(self.cache / "locks" / digest(str(name))):
            yield

    def register(self, run: Path) -> None:
        """Keep what the leaderboard needs of a finished run whose folder lies elsewhere."""
        if run.resolve().parent == (self.folder / "runs").resolve():
            return
        inside = run.resolve().is_relative_to(self.folder.resolve())
        place = run.resolve().relative_to(self.folder.resolve()) if inside else run.resolve()
        copy = self.folder / "elsewhere" / f"{safe_name(run.name)}-{digest(place)[:8]}"
        shutil.rmtree(copy, ignore_errors=True)
        with atomic(copy) as scratch:
            scratch.mkdir()
            (scratch / _ORIGIN).write_text(str(place), encoding="utf-8")
            for name in SUMMARY_FILES:
                shutil.copyfile(run / name, scratch / name)

    def runs(self) -> dict[Path, Path]:
        """For each finished run, the folder with its summary files and its own folder."""
        found = {record.parent: record.parent for record in sorted(self.folder.glob(f"runs/[!.]*/{RECORD}"))}
        for origin in sorted(self.folder.glob(f"elsewhere/[!.]*/{_ORIGIN}")):
            found[origin.parent] = self.folder / origin.read_text(encoding="utf-8")
        return found


def safe_name(name: str) -> str:
    """A name that any file system takes."""
    safe = re.sub(r"[^\w.]+", "-", name).strip("-.")[:80].rstrip(".") or "run"
    return _WINDOWS_DEVICE.sub(r"\1_", safe)
