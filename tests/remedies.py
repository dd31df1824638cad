"""Following the remedy in a message, as a user who pastes it into a shell does."""

import re
import shlex

import pytest

from vfml import InputError, read_features
from vfml.cli.arguments import parse
from vfml.cli.config import load


def settings_in(message, dataset):
    """Each ``dataset.NAME=VALUE`` of a message, as the keyword argument that the command line makes of it."""
    offered = []
    for text in re.findall(r"dataset\.\w+=(?:'[^']*'|[^\s']*[^\s'.,;])", message):
        arguments = parse([f"dataset={dataset}", "dataset.path=t.csv", *shlex.split(text)])
        name = arguments.overrides[-1].key.removeprefix("dataset.")
        offered.append({name: load(arguments, tuple(arguments.overrides))["dataset"][name]})
    return offered


def refusal(read, source, cause, **options):
    """The settings that the one message about ``cause`` offers."""
    with pytest.raises(InputError, match=cause) as caught:
        read(source, **options)
    assert len(caught.value.faults) == 1
    assert len(str(caught.value)) < 900
    return settings_in(str(caught.value), "table" if read is read_features else "manifest")
