"""The two ways in which input can fail (it stops the run, or it excludes one recording), and the shared checks."""

import math
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real


class InputError(ValueError):
    """A user's mistake. The command line prints it without a traceback.

    Parameters
    ----------
    *faults
        One sentence or two for each fault, naming the file, row, value and remedy.

    Attributes
    ----------
    faults : tuple of str

    Examples
    --------
    >>> print(InputError("Row 2 has no label.", "Row 5 has no subject."))
    2 faults:
      - Row 2 has no label.
      - Row 5 has no subject.
    """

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


def require_number(
    setting: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    whole: bool = False,
    optional: bool = False,
) -> None:
    """Stop unless a setting is a finite number within its bounds.

    Parameters
    ----------
    setting
        Its name, as the user writes it.
    value
        What was given.
    at_least, above, at_most, below
        The bounds that apply.
    whole
        Whether it must be an integer.
    optional
        Whether ``None`` is allowed.

    Examples
    --------
    >>> require_number("cv.folds", 1, at_least=2, whole=True)
    Traceback (most recent call last):
    vfml.errors.InputError: cv.folds is 1. Give a whole number of 2 or more.
    """
    if value is None and optional:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    too_low = (at_least is not None and number < at_least) or (above is not None and number <= above)
    too_high = (at_most is not None and number > at_most) or (below is not None and number >= below)
    if math.isfinite(number) and not too_low and not too_high:
        return
    if at_least is not None and at_most is not None:
        bounds = f" from {at_least:.10g} to {at_most:.10g}"
    else:
        limits = {" of {} or more": at_least, " above {}": above, " up to {}": at_most, " below {}": below}
        bounds = " and".join(words.format(f"{limit:.10g}") for words, limit in limits.items() if limit is not None)
    shown = value if isinstance(value, Real) else repr(value)
    raise InputError(f"{setting} is {shown}. Give a {'whole number' if whole else 'number'}{bounds}.")


def require_choice(setting: str, value: object, choices: Collection[str]) -> None:
    """Stop unless a setting is one of ``choices``, and offer the nearest."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{setting} is {value!r}. {suggest(str(value), choices)}")


def require_all(checks: Iterable[Callable[[], object]]) -> None:
    """Run every check, and stop with all of their faults in one message."""
    faults: list[str] = []
    for check in checks:
        try:
            check()
        except InputError as error:
            faults += error.faults
    if faults:
        raise InputError(*faults)


def require_extra(module: str, extra: str, needed_by: str, otherwise: str = "") -> None:
    """Stop with the install command when an optional dependency is absent."""
    if find_spec(module) is None:
        remedy = f'Run `pip install ".[{extra}]"` in the vfml checkout'
        raise InputError(f"{needed_by} needs {module}. {remedy}{f', or {otherwise}' if otherwise else ''}.")
