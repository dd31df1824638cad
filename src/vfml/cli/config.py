"""From YAML and overrides to plain settings, and from those to the library's objects."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vfml.cli.arguments import CONF, Arguments, Override, groups
from vfml.errors import InputError, suggest

_FALLBACKS = {"dataset": "sim_vowels", "features": "voice", "model": "svm"}
_IMPLIED = {"dataset.path": "manifest", "engine.address": "dask"}
_CLOSED = ("tracking.", "segmentation.")  # sections with no _target_ that take no further keys
_HINTS = tuple(f"default_{group}" for group in _FALLBACKS)
_KINDS: dict[Any, tuple[tuple[type, ...], str]] = {
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    bool: ((bool,), "true or false"),
}


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]
    choices: dict[str, str | None]
    """The YAML file chosen in each group."""
    arguments: Arguments
    overrides: tuple[Override, ...]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def given(self, key: str) -> bool:
        """Whether the command line names this key, or one below it."""
        return any(item.key == key or item.key.startswith(f"{key}.") for item in self.overrides)

    def with_choice(self, group: str, name: str) -> "Settings":
        return load(self.arguments, (Override(group, name), *self.overrides))

    def build(self, group: str, **more: Any) -> Any:
        """Call a group's ``_target_`` with its settings."""
        return None if self[group] is None else _bind({**self[group], **more}, group)()

    def extras(self) -> list[Any]:
        return [_bind(node, f"extras.{name}") for name, node in (self["extras"] or {}).items() if node]

    def yaml(self) -> str:
        return yaml.safe_dump(self.values, sort_keys=False, allow_unicode=True)


def load(arguments: Arguments, overrides: tuple[Override, ...]) -> Settings:
    available = groups(arguments.config_dir)
    chosen = {item.key: item.text for item in overrides if item.key in available}
    for group, name in chosen.items():
        if "," in name:
            raise InputError(f"{group}={name} has several values. Add -m to sweep them.")
        if name not in available[group] and name != "null":
            raise InputError(f"There is no {group} '{name}'. {suggest(name, available[group])}")
    if arguments.config_dir and str(arguments.config_dir) not in sys.path:
        sys.path.append(str(arguments.config_dir))  # a model's file may lie beside its YAML
    for item in (item for item in overrides if item.key in _IMPLIED):
        chosen.setdefault(item.key.partition(".")[0], _IMPLIED[item.key])
    values, choices = _choose(arguments, chosen)
    for group, target in (
        (item.key.partition(".")[0], item.text) for item in overrides if item.key.endswith("._target_")
    ):
        if group in available:  # the old target's arguments mean nothing to the new one
            values[group], choices = {"_target_": target}, choices | {group: target.rpartition(".")[2]}
    config = OmegaConf.create(values)
    for item in (item for item in overrides if item.key not in available):
        if item.key.startswith("~"):
            parent, _, name = item.key[1:].rpartition(".")
            (OmegaConf.select(config, parent) or {}).pop(name, None)
            continue
        if not item.forced and not (arguments.command in ("predict", "validate") and item.key.startswith("features.")):
            _check_key(item.key, values, available)
        value = item.value
        if isinstance(value, str) and item.key.endswith(("path", "out", "input", "run", "workspace", "pattern")):
            value = value.replace("${", r"\${")
        OmegaConf.update(config, item.key, value, merge=False, force_add=True)
    try:
        resolved: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(f"The settings cannot be resolved: {str(error).splitlines()[0]}") from None
    for key, kind in (("seed", int), ("permutations", int | None)):
        _check_value(key, resolved[key], kind)
        if (resolved[key] or 0) < 0:
            raise InputError(f"{key} is {resolved[key]}. Give 0 or more.")
    return Settings(resolved, choices, arguments, overrides)


def _choose(arguments: Arguments, chosen: dict[str, str]) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The composed YAML. Groups that nobody named follow the ``default_GROUP`` hints of those that were."""
    folder = arguments.config_dir
    values, choices = _compose(folder, tuple(chosen.items()))
    for group, fallback in _FALLBACKS.items():
        if choices[group] is None:
            hints = [
                values[other].get(f"default_{group}") for other in ("features", "dataset", "model") if values.get(other)
            ]
            if arguments.command == "simulate" and group == "dataset":
                fallback = "sim_nodules_small"
            chosen = {**chosen, group: next(filter(None, hints), fallback)}
            values, choices = _compose(folder, tuple(chosen.items()))
    values = dict(values)
    if "experiment" in chosen and len(chosen) > 1:
        # An experiment's settings for its own model or dataset do not carry over to another.
        own = _compose(folder, (("experiment", chosen["experiment"]),))[1]
        plain = _compose(folder, tuple(item for item in chosen.items() if item[0] != "experiment"))[0]
        for group in chosen.keys() - {"experiment", "search"}:
            if chosen[group] != own.get(group):
                merged, values[group] = values[group], plain.get(group)
                if group == "features" and merged != values[group]:  # its pre-processing does, where that is understood
                    understood = inspect.signature(_target(merged, group)).parameters
                    values[group] = values[group] | {key: merged[key] for key in merged if key in understood}
                if group in ("model", "select"):
                    values["search"] = {**values["search"], "space": None}
    return values, choices


@cache
def _compose(
    config_dir: Path | None, chosen: tuple[tuple[str, str], ...]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    overrides = [f"{group}={name}" for group, name in chosen]
    if config_dir:
        overrides.append(f"hydra.searchpath=['file://{config_dir}']")
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            config = compose("config", overrides, return_hydra_config=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"The YAML files cannot be composed: {error}") from None
    values: Any = OmegaConf.to_container(config)
    choices = values.pop("hydra")["runtime"]["choices"]
    return values, {group: choices.get(group) for group in groups(None)}


def _check_key(key: str, values: dict[str, Any], available: Iterable[str]) -> None:
    """A key must be in the YAML, or be an argument of the ``_target_`` beside it."""
    node, walked = values, ""
    for part in key.split("."):
        if not isinstance(node, dict) or (walked and "_target_" not in node and walked not in _CLOSED):
            return
        if part not in node:
            known = [name for name in node if not name.startswith(("_", "default_"))] + (
                [] if walked else list(available)
            )
            # A slip of a letter or two needs no import to be named.
            slip = any(
                len(part) > 3 and ((Counter(part) - Counter(name)) + (Counter(name) - Counter(part))).total() <= 2
                for name in known
            )
            if "_target_" in node and not slip:
                parameters = inspect.signature(_target(node, walked[:-1])).parameters
                if part in parameters or any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
                    return
                known += list(parameters)
            raise InputError(
                f"There is no setting '{walked}{part}'. {suggest(walked + part, [walked + name for name in known])}"
            )
        node, walked = node[part], f"{walked}{part}."


def _check_value(key: str, value: Any, annotation: Any) -> None:
    for kind, (types, words) in _KINDS.items():
        expected = annotation is kind or (annotation == kind | None and value is not None)
        if expected and type(value) not in types:
            raise InputError(f"{key} is {value!r}. Give {words}.")


def _target(node: dict[str, Any], where: str) -> Any:
    try:
        return resolve_name(node["_target_"])
    except (ImportError, AttributeError, ValueError, KeyError) as error:
        raise InputError(
            f"{where}._target_ '{node.get('_target_')}' cannot be imported ({error}). Give a dotted path to a class or "
            "function that is installed, on PYTHONPATH or in --config-dir."
        ) from None


def _bind(node: dict[str, Any], where: str) -> Any:
    target = _target(node, where)
    parameters = inspect.signature(target).parameters
    open_ended = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    options = {}
    for name, value in node.items():
        if name in ("_target_", "_convert_", *_HINTS):
            continue
        if value == "???":
            raise InputError(f"{where}.{name} is needed. Add {where}.{name}=... to the command.")
        if name in parameters:
            _check_value(f"{where}.{name}", value, parameters[name].annotation)
        elif not open_ended:
            raise InputError(f"There is no setting '{where}.{name}'. {suggest(name, parameters)}")
        options[name] = _built(value, f"{where}.{name}")
    return partial(_call, target, where, **options)


def _built(value: Any, where: str) -> Any:
    if isinstance(value, dict):
        return (
            _bind(value, where)()
            if "_target_" in value
            else {key: _built(item, f"{where}.{key}") for key, item in value.items()}
        )
    return [_built(item, where) for item in value] if isinstance(value, list) else value


def _call(target: Any, where: str, /, *arguments: Any, **options: Any) -> Any:
    try:
        return target(*arguments, **options)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise InputError(f"A setting of {where} is not known: {error}. Check its spelling.") from None


def with_features(extractor: Any, settings: Settings) -> Any:
    """A stored feature set with the command's ``features.NAME=`` settings, such as a day's calibration."""
    changes = {
        item.key.partition(".")[2]: item.value for item in settings.overrides if item.key.startswith("features.")
    }
    for name in changes.keys() - vars(extractor).keys() if extractor else changes:
        raise InputError(
            f"The model's features have no setting '{name}'. {suggest(name, vars(extractor) if extractor else [])}"
        )
    return replace(extractor, **changes) if changes else extractor
