"""Objects as the plain settings that build them again: a ``_target_`` and its arguments, as in ``config.yaml``."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

MISSING = "???"
"""Hydra's mark for a setting that has yet to be given."""

P = ParamSpec("P")
T = TypeVar("T")


class Steps(list[tuple[str, Any]]):
    """Named transformers, in a list that can remember how it was made."""


def remember(made: T, settings: object) -> T:
    """Note on a cohort, or on any other object that does not show its own settings, how it was made.

    ``dataclasses.replace`` does not carry the note over, so a cohort that was changed afterwards has none.
    """
    vars(made)["made_by"] = settings
    return made


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that its result remembers the call, and a run made in Python can be repeated."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        settings = {"_target_": f"{function.__module__}.{function.__qualname__}", **bound.arguments}
        if isinstance(settings.get("path"), str | Path):
            settings["path"] = Path(settings["path"]).absolute()
        return remember(function(*args, **kwargs), settings_of(settings))

    return call


def settings_of(value: Any) -> Any:
    """``value`` in YAML's types. What cannot be written down, such as a DataFrame, becomes ``MISSING``.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> settings_of(GaussianNB())
    {'_target_': 'sklearn.naive_bayes.GaussianNB', 'priors': None, 'var_smoothing': 1e-09}
    """
    import numpy as np  # late, so that a mistyped setting is refused without waiting for it

    if isinstance(value, np.generic | np.ndarray):
        return settings_of(value.tolist())
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type) or inspect.isroutine(value):
        value = partial(value)
    if "made_by" in getattr(value, "__dict__", ()):
        return settings_of(value.made_by)
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else settings_of(key): settings_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [settings_of(item) for item in value]
    if isinstance(value, partial):
        positional = {"_args_": value.args} if value.args else {}
        return settings_of({"_target_": _path_of(value.func), "_partial_": True, **positional, **value.keywords})
    if hasattr(value, "get_params"):
        return settings_of({"_target_": _path_of(type(value)), **value.get_params(deep=False)})
    if is_dataclass(value):
        arguments = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return settings_of({"_target_": _path_of(type(value)), **arguments})
    return MISSING


def origin_of(made: object) -> Any:
    """The settings that ``remember`` noted on an object, or else ``MISSING``."""
    return settings_of(vars(made).get("made_by", MISSING))


def leaves(settings: Any, where: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value in nested settings, with its dotted key."""
    if isinstance(settings, Mapping | list):
        for key, value in settings.items() if isinstance(settings, Mapping) else enumerate(settings):
            yield from leaves(value, f"{where}.{key}" if where else str(key))
    else:
        yield where, settings


def imported_names(settings: Any) -> list[str]:
    """The dotted paths of the classes and functions that building these settings calls."""
    named = (value for key, value in leaves(settings) if key.endswith(("_target_", "sampler")))
    return sorted({name for name in named if isinstance(name, str) and "." in name})


def escaped(settings: Any) -> Any:
    """With a backslash before each ``${``, which Hydra would otherwise read as a reference to another setting."""
    if isinstance(settings, Mapping):
        return {key: escaped(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return [escaped(value) for value in settings]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", settings) if isinstance(settings, str) else settings


def _path_of(target: Any) -> str:
    """Where to import it from: without the private modules in which libraries such as scikit-learn define things."""
    module, name = target.__module__ or "", getattr(target, "__qualname__", type(target).__qualname__)
    public = module.partition("._")[0]
    return f"{public if getattr(sys.modules.get(public), name, None) is target else module}.{name}"
