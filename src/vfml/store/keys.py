"""Keys that follow content."""

import ast
import json
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from vfml.store.files import plain

_INSTALLED = tuple(sysconfig.get_path(place) for place in ("stdlib", "purelib", "platlib"))
_ROWS_AT_ONCE = 2048  # they stay in the processor's cache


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


def row_hashes(table: Any) -> np.ndarray:
    """A 64-bit number for each row of numbers, to 7 digits, so that saving a table again does not change it."""
    table = np.asarray(table)
    hashes = np.empty(len(table), np.uint64)
    for first in range(0, len(table), _ROWS_AT_ONCE):
        with np.errstate(over="ignore"):
            rows = np.asarray(table[first : first + _ROWS_AT_ONCE], np.float32, order="C") + np.float32(0)  # -0 is 0
        rows[np.isnan(rows)] = np.nan
        as_bytes = rows.view(f"V{4 * rows.shape[1]}").ravel().tolist() if rows.size else [b""] * len(rows)
        hashes[first : first + len(rows)] = np.fromiter(map(xxhash.xxh3_64_intdigest, as_bytes), np.uint64, len(rows))
    return hashes


def row_digests(table: Any) -> list[str]:
    """``row_hashes`` as text."""
    return row_hashes(table).astype(">u8").tobytes().hex(" ", 8).split()


def table_digest(table: Any) -> str:
    """A key for rows of numbers in any order. It is ``digest(sorted(row_digests(table)))``, without the lists."""
    listed = np.sort(row_hashes(table)).astype(">u8").tobytes().hex(" ", 8).replace(" ", '", "')
    return xxhash.xxh3_128_hexdigest(f'["{listed}"]'.encode())


def file_digest(path: Path) -> str:
    """A key for a file's bytes, or for those of a folder's files in the order of their names."""
    if path.is_dir():
        return digest([(item.name, file_digest(item)) for item in sorted(path.iterdir()) if item.is_file()])
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def code_digest(names: Iterable[str]) -> str:
    """A key for the user's own code behind these dotted paths: the modules, and what they import from beside them.

    vfml itself and installed libraries are left out, because their versions stand for them.
    """
    files: set[Path] = set()
    for name in names:
        while name and name not in sys.modules:
            name = name.rpartition(".")[0]
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name.partition(".")[0] != "vfml" and not file.startswith(_INSTALLED):
            depth = name.count(".") + file.endswith("__init__.py")
            _follow_imports(Path(file), Path(file).parents[depth], files)
    return digest(sorted(file_digest(file) for file in files))


def _follow_imports(file: Path, root: Path, seen: set[Path]) -> None:
    """Add ``file`` to ``seen``, and each module below ``root`` that it imports."""
    if file in seen or file.suffix != ".py" or not file.is_file():
        return
    seen.add(file)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            modules = [root.joinpath(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = (file.parents[node.level - 1] if node.level else root).joinpath(*(node.module or "").split("."))
            modules = [package, *(package / alias.name for alias in node.names)]
        else:
            continue
        for module in modules:
            _follow_imports(module / "__init__.py" if module.is_dir() else module.with_suffix(".py"), root, seen)
