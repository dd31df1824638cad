"""Measured recordings on disk, keyed on content, settings and extractor version."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets.cohort import Recording
from vfml.errors import Unusable
from vfml.features.base import Extractor, Measured
from vfml.storage import atomic, digest, file_digest, plain

FORMAT_VERSION = 1
_REMEMBER_ABOVE_BYTES = 64_000_000


@dataclass(frozen=True)
class Cache:
    """An entry is a ZIP archive, whose checksums expose damage. With no ``folder`` nothing is kept."""

    folder: Path | None

    def measure(self, extractor: Extractor, recording: Recording) -> tuple[Measured | Unusable, str]:
        """The recording's measures, from the cache if they are there, and a key for its content."""
        contents = [self._content(path) for path in extractor.sources(recording)]
        content = digest(contents[:1], recording.source, recording.channel or 0)
        given = {name: getattr(recording, name, recording.extra.get(name)) for name in extractor.uses}
        key = digest(
            FORMAT_VERSION, type(extractor).__qualname__, extractor.version, extractor, content, contents, given
        )
        entry = self.folder and self.folder / "features" / extractor.name / f"{key}.npz"
        outcome = _load(entry) if entry else None
        if outcome is None:
            try:
                outcome = extractor.measure(recording)
            except Unusable as reason:
                outcome = Unusable(str(reason))
            stored = _pack(outcome)
            outcome = _unpack(*stored)  # a first run and a cached one see the very same values
            if entry:
                with atomic(entry) as scratch:
                    np.savez(scratch, values=stored[0], about=np.frombuffer(stored[1], np.uint8))
        return outcome, content

    def _content(self, path: Path) -> str:
        """Large files are read again only when the file system says that they have been touched."""
        status = path.stat()
        if self.folder is None or status.st_size < _REMEMBER_ABOVE_BYTES:
            return file_digest(path)
        touched = digest(path.resolve(), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        note = self.folder / "contents" / touched
        if note.exists() and len(known := note.read_text("latin-1")) == len(touched):
            return known
        with atomic(note) as scratch:
            scratch.write_text(content := file_digest(path))
        return content


def _pack(outcome: Measured | Unusable) -> tuple[np.ndarray, bytes]:
    if isinstance(outcome, Unusable):
        return np.empty(0), json.dumps({"unusable": str(outcome)}).encode()
    about = {name: plain(getattr(outcome, name)) for name in ("facts", "fingerprint", "notes", "details")}
    values = outcome.values.to_numpy()
    about["columns"] = outcome.values.columns.tolist()
    return values if values.dtype == np.float32 else values.astype(float), json.dumps(about).encode()


def _unpack(values: np.ndarray, text: bytes) -> Measured | Unusable:
    about = json.loads(text)
    if "unusable" in about:
        return Unusable(about["unusable"])
    facts = {name: np.nan if value is None else value for name, value in about["facts"].items()}
    table = pd.DataFrame(values, columns=about["columns"])
    return Measured(table, facts, about["fingerprint"], tuple(about["notes"]), about["details"])


def _load(entry: Path) -> Measured | Unusable | None:
    try:
        with zipfile.ZipFile(entry) as archive:
            if archive.testzip():
                return None
        with np.load(entry) as stored:
            return _unpack(stored["values"], stored["about"].tobytes())
    except Exception:  # absent, or damaged in any of the many ways that an archive can be
        return None
