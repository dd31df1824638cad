"""``dataset.path_template``: where the files are, when a manifest's cells do not quite say."""

import os
import re
from itertools import islice
from pathlib import Path

from vfml.datasets.listed_files import find_file

_MOST_FILES_SEARCHED = 200_000
_CELLS_TRIED = 50
_LEAST_SHARE_FOUND = 0.9  # a few files may be absent all the same


def fill_template(template: str, cell: str) -> str:
    """The path for a cell: ``{}`` is the cell, ``{name}`` its last part, and ``{stem}`` that without its suffix."""
    name = cell.replace("\\", "/").rpartition("/")[2]
    parts = {"{}": cell, "{name}": name, "{stem}": name.rpartition(".")[0] or name}
    return re.sub(r"\{(name|stem)?\}", lambda field: parts[field[0]], template)


def find_template(cells: list[str], folder: Path, given: str | None) -> str | None:
    """A ``path_template`` that finds the files of nearly all ``cells``, if they lie elsewhere or lack their suffix."""
    if given or len(cells) < 2:
        return None
    cell = cells[0].replace("\\", "/")
    name, stem = fill_template("{name}", cell), fill_template("{stem}", cell)
    roots = dict.fromkeys([folder, Path.cwd()])
    below = (Path(parent, file) for root in roots for parent, _, files in os.walk(root) for file in files)
    sample = cells[:: max(1, len(cells) // _CELLS_TRIED)]
    for file in islice(below, _MOST_FILES_SEARCHED):
        if file.name != name and file.stem not in (name, stem):
            continue
        found = (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()
        for field, text in {"{}": cell, "{name}": name, "{stem}": stem}.items():
            before, _, after = found.rpartition(text)
            template = before + field + after
            hits = {find_file(fill_template(template, other), folder) for other in sample} - {None}
            if text in found and len(hits) >= _LEAST_SHARE_FOUND * len(sample):
                return template
    return None
