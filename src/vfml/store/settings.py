"""Objects as the plain settings that build them again: a ``_target_`` and its arguments, as in ``config.yaml``."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def remember(made: T, settings: Mapping[str, Any]) -> T:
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
        return remember(function(*args, **kwargs), settings)

    return call
