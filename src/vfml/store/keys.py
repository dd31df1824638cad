"""Keys that follow content."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from vfml.store.files import plain


def digest(*parts: Any) -> str:
    """A key for numeric arrays, dataclasses and anything JSON can hold."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype != object:
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(json.dumps(plain(part), sort_keys=True).encode())
    return state.hexdigest()


def row_digests(table: Any) -> list[str]:
    """A key for each row of numbers, to 7 digits, so that saving a table again does not change it."""
    with np.errstate(over="ignore"):
        rows = np.asarray(table, np.float32, order="C") + np.float32(0)  # -0 becomes 0
    rows[np.isnan(rows)] = np.nan
    return [xxhash.xxh3_64_hexdigest(row.data) for row in rows]


def file_digest(path: Path) -> str:
    """A key for a file's bytes, or for those of a folder's files in the order of their names."""
    if path.is_dir():
        return digest([(item.name, file_digest(item)) for item in sorted(path.iterdir()) if item.is_file()])
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()
