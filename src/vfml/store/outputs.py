"""Output folders that never lose a user's files or another command's results."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vfml.errors import InputError
from vfml.store.files import room_in, write_json

LEDGER = ".vfml-files.json"


class OutputFolder:
    """A folder in which a command replaces only the files that the same command, told by ``key``, wrote before."""

    def __init__(self, folder: Path, key: str) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"out={folder} is a file. Name a folder.")
        self.folder = folder
        self.key = key

    @property
    def files(self) -> list[str]:
        """Those that this command has written."""
        return [name for name, key in written_files(self.folder).items() if key == self.key]

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Stop if any of these files exists and is not this command's own."""
        owners = written_files(self.folder)
        if taken := [name for name in names if (self.folder / name).exists() and owners.get(name) != self.key]:
            raise InputError(
                f"out={self.folder} already holds {', '.join(taken[:3])} from a different run, or of your own. "
                "Nothing was changed. Choose another out=, or move those files away."
            )

    def withdraw(self) -> None:
        """Remove what this command wrote, so that a corrected command can use the folder."""
        owners = written_files(self.folder)
        others = {name: key for name, key in owners.items() if key != self.key}
        for name in owners.keys() - others.keys():
            (self.folder / name).unlink(missing_ok=True)
        if others:
            write_json(self.folder / LEDGER, {"format_version": 1, "files": others})
        else:
            (self.folder / LEDGER).unlink(missing_ok=True)

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Yield an empty scratch folder. If all goes well, each file written there moves whole into the output."""
        prefix = f".staging-{self.key[:12]}-"
        for abandoned in self.folder.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = self.folder / f"{prefix}{uuid.uuid4().hex[:8]}"
        scratch.mkdir(parents=True)
        try:
            with room_in(self.folder):
                yield scratch
            names = sorted(path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file())
            self.refuse_foreign(names)
            write_json(
                self.folder / LEDGER,
                {"format_version": 1, "files": written_files(self.folder) | dict.fromkeys(names, self.key)},
            )
            for name in names:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(self.folder / name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):
                self.folder.rmdir()  # only if a failure left it empty


def written_files(folder: Path) -> dict[str, str]:
    """The files that vfml wrote in a folder, each with the key of the command that did."""
    try:
        return dict(json.loads((folder / LEDGER).read_bytes())["files"])
    except (OSError, ValueError, KeyError):
        return {}
