"""The two ways in which input can fail: it stops the run, or it excludes one recording."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(ValueError):
    """A user's mistake. Each fault names the file, row, value and remedy; the command line prints no traceback."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return "\n".join([f"{len(self.faults)} faults:", *(f"  - {fault}" for fault in self.faults)])


class Unusable(Exception):
    """A readable recording that cannot be measured. The study goes on, and the report counts it with this reason."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of ``known``, or lists them."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    shown = list(names.values())
    return f"Choose from: {', '.join(shown[:20])}{', ...' if len(shown) > 20 else ''}."


def require_extra(module: str, extra: str, needed_by: str, otherwise: str = "") -> None:
    """Stop with the install command when an optional dependency is absent."""
    if find_spec(module) is None:
        remedy = f'Run `pip install ".[{extra}]"` in the vfml checkout'
        raise InputError(f"{needed_by} needs {module}. {remedy}{f', or {otherwise}' if otherwise else ''}.")
