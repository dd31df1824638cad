"""From settings to objects. Hydra builds them; this checks their names first, and explains what goes wrong."""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from vfml.errors import InputError, require_number, suggest
from vfml.store.settings import MISSING, leaves

HYDRAS_KEYS = ("_target_", "_partial_", "_args_", "_convert_", "_recursive_")


def build(node: Any, where: str, **more: Any) -> Any:
    """The object that the settings at the dotted key ``where`` describe, with ``more`` of them."""
    if node is None:
        return None
    for key, value in leaves(node, where):
        if value == MISSING:
            raise InputError(f"{key} is needed. Add {key}=... to the command.")
    _check_arguments(node, where)
    try:
        return instantiate(_shielded(node), _convert_="all", **more)
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError) or not isinstance(cause, TypeError | ValueError | InstantiationException):
            raise cause from None
        raise InputError(f"{where} cannot be built from its settings: {cause}") from None


def build_function(node: Any, where: str) -> partial[Any]:
    """The ``_target_`` with its settings, to be called later."""
    if not isinstance(node, dict):
        raise InputError(f"{where} is {node!r}. Give it a _target_, or leave it out with ~{where}.")
    bound = build(node, where, _partial_=True)
    return partial(bound.func, *bound.args, **bound.keywords)


def target_of(node: Mapping[str, Any], where: str) -> Any:
    """The class or function that a node names."""
    try:
        return resolve_name(node["_target_"])
    except (ImportError, AttributeError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{where}._target_ '{node.get('_target_')}' cannot be imported ({error}). Give a dotted path to a class or "
            "function that is installed, on PYTHONPATH or in --config-dir."
        ) from None


def parameters_of(node: Mapping[str, Any], where: str) -> Mapping[str, inspect.Parameter]:
    """Those of a node's ``_target_``."""
    try:
        return inspect.signature(target_of(node, where)).parameters
    except InputError:
        raise
    except (TypeError, ValueError):  # built into Python, so nothing is known
        return {"options": inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)}


def require_argument(node: Mapping[str, Any], where: str, name: str) -> None:
    """Stop unless the node's ``_target_`` takes an argument of this name."""
    parameters = parameters_of(node, where)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if name not in parameters and name not in HYDRAS_KEYS and not takes_any:
        raise no_setting(f"{where}.{name}", [f"{where}.{known}" for known in parameters])


def no_setting(key: str, known: list[str]) -> InputError:
    return InputError(f"There is no setting '{key}'. {suggest(key, known)}")


def _check_arguments(node: Any, where: str) -> None:
    """Every name must be an argument of the ``_target_`` beside it, and a number or a switch must be one."""
    if not isinstance(node, dict | list):
        return
    for name, value in node.items() if isinstance(node, dict) else enumerate(node):
        _check_arguments(value, f"{where}.{name}")
    if not isinstance(node, dict) or "_target_" not in node:
        return
    parameters = parameters_of(node, where)
    for name, value in node.items():
        require_argument(node, where, name)
        annotation = parameters[name].annotation if name in parameters else None
        if annotation in (int, float, int | None, float | None):
            optional, whole = annotation not in (int, float), annotation in (int, int | None)
            require_number(f"{where}.{name}", value, whole=whole, optional=optional)
        if annotation is bool and not isinstance(value, bool):
            raise InputError(f"{where}.{name} is {value!r}. Give true or false.")


def _shielded(node: Any) -> Any:
    """References are already resolved. What still holds ``${`` is a file's name, which Hydra leaves alone as a path."""
    if isinstance(node, dict):
        return {key: _shielded(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_shielded(value) for value in node]
    return Path(node) if isinstance(node, str) and "${" in node else node
