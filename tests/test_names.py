"""Every name that a configuration file, a stored run or the manual gives can be imported."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*/README.md")]
SETTINGS = [*ROOT.glob("conf/**/*.yaml"), *ROOT.glob("tests/stored/**/config.yaml")]


def found(pattern, files):
    return sorted({match for file in files for match in re.findall(pattern, file.read_text(encoding="utf-8"))})


@pytest.mark.parametrize("target", found(r"_target_: ([\w.]+)", SETTINGS))
def test_every_target_can_be_called(target):
    assert callable(resolve_name(target))


@pytest.mark.parametrize("name", found(r"(?<![\w/.])vfml(?:\.[A-Za-z]\w*)+", PAGES))
def test_every_dotted_name_in_the_manual_exists(name):
    assert resolve_name(name) is not None


@pytest.mark.parametrize(("module", "names"), found(r"from (vfml[\w.]*) import ([\w, ]+)", PAGES))
def test_every_import_in_the_manual_works(module, names):
    assert all(hasattr(resolve_name(module), name) for name in names.split(", "))


@pytest.mark.parametrize("path", found(r"`(vfml/[\w/]+\.py)`", PAGES))
def test_every_source_file_in_the_manual_exists(path):
    assert (ROOT / "src" / path).is_file()
