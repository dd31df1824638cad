"""Following the remedy in a message, as a user who pastes it into a shell does."""

import re
import shlex
from functools import cache

import pytest

from vfml import InputError, read_features
from vfml.cli.arguments import parse
from vfml.cli.config import load


@cache
def pasted(text, dataset):
    """The reader's keyword argument that the command line makes of ``dataset.NAME=VALUE``."""
    arguments = parse([f"dataset={dataset}", "dataset.path=t.csv", *shlex.split(text)])
    name = arguments.overrides[-1].key.removeprefix("dataset.")
    return {name: load(arguments, tuple(arguments.overrides))["dataset"][name]}


def refusal(read, source, cause, **options):
    """The settings that the one message about ``cause`` offers."""
    with pytest.raises(InputError, match=cause) as caught:
        read(source, **options)
    assert len(caught.value.faults) == 1
    assert len(str(caught.value)) < 900
    offers = re.findall(r"dataset\.\w+=(?:'[^']*'|[^\s']*[^\s'.,;])", str(caught.value))
    return [pasted(offer, "table" if read is read_features else "manifest") for offer in offers]
