"""Choosing a YAML file in each group, and letting Hydra compose them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vfml.cli.build import parameters_of
from vfml.cli.overrides import quoted
from vfml.errors import InputError
from vfml.presets import CONF, GROUPS

FALLBACKS = {"dataset": "sim_vowels", "features": "voice", "model": "svm"}
_IMPLIED = {"dataset": ("path", "manifest"), "engine": ("address", "dask")}
_EXPERIMENT_GROUP = "experiment@_global_"  # as config.yaml lists it, so that an experiment needs no package header


@dataclass
class Composed:
    """The YAML files' settings, before a command's other overrides and before references are resolved."""

    values: dict[str, Any]
    choices: dict[str, str | None]
    """The file chosen in each group."""
    experiment: dict[str, Any]
    """What the experiment itself sets, less its settings for the groups that were swapped."""
    features_by_default: bool = False
    """Whether nothing named or suggested the feature set."""


def compose(
    config_dir: Path | None,
    chosen: dict[str, str],
    keys: Sequence[str],
    fallbacks: dict[str, str],
    stored: dict[str, Any] | None = None,
) -> Composed:
    """Compose the ``chosen`` files. ``keys`` are the command's other settings; ``stored`` are a run's."""
    experiment = deepcopy(stored) if stored else _experiment_settings(chosen.get("experiment"), config_dir)
    chosen = dict(chosen)
    composed = _layered(config_dir, chosen, experiment, is_stored=bool(stored))
    for group, (setting, implied) in _IMPLIED.items():
        node = composed.values.get(group) or {}
        is_given = f"{group}.{setting}" in keys or setting in node
        if is_given and group not in chosen and not {"_target_", setting} <= node.keys():
            chosen[group] = implied
            composed = _layered(config_dir, chosen, experiment, is_stored=bool(stored))
    features_by_default = False
    for group, fallback in fallbacks.items():
        if "_target_" not in (composed.values.get(group) or {}):
            hints = [
                (composed.values.get(other) or {}).get(f"default_{group}") for other in ("features", "dataset", "model")
            ]
            chosen[group] = next(filter(None, hints), fallback)
            features_by_default |= group == "features" and not any(hints)
            composed = _layered(config_dir, chosen, experiment, is_stored=bool(stored))
    composed.features_by_default = features_by_default
    return composed


def apply_overrides(values: dict[str, Any], overrides: list[str]) -> DictConfig:
    """Hydra's own handling of overrides, on settings that are already composed."""
    ConfigStore.instance().store(name="vfml_composed", node=values)
    return _hydra_compose("vfml_composed", overrides)


def _layered(
    config_dir: Path | None, chosen: dict[str, str], experiment: dict[str, Any], *, is_stored: bool
) -> Composed:
    """The files with the experiment on top. Its settings for its own model or dataset do not carry over to another."""
    values, choices = deepcopy(_files(config_dir, tuple(chosen.items())))
    if is_stored:
        values |= {key: value for key, value in experiment.items() if value is not None or key not in chosen}
    kept = dict(experiment)
    for group in chosen.keys() & experiment.keys() - {"experiment"}:
        settings = experiment[group] or {}
        if "_target_" in settings or is_stored:
            carried = {}
        elif group == "search" or _experiments_choice(config_dir, chosen["experiment"], group) in (None, chosen[group]):
            continue
        else:  # pre-processing does carry over, to a feature set that understands it
            understood = parameters_of(values[group], group) if group == "features" else {}
            carried = {key: value for key, value in settings.items() if key in understood}
        plain = _files(config_dir, ((group, chosen[group]),))[0][group]
        values[group] = plain and deepcopy(plain) | carried
        kept[group] = carried
    for group in chosen.keys() & {"model", "select"} if "search" in experiment else ():
        if is_stored or _experiments_choice(config_dir, chosen["experiment"], group) != chosen[group]:
            values["search"] = values["search"] | {"space": None} | ({"fixed": []} if group == "model" else {})
    return Composed(values, choices, kept)


def _experiments_choice(config_dir: Path | None, experiment: str, group: str) -> str | None:
    return _files(config_dir, (("experiment", experiment),))[1][group]


@cache
def _files(
    config_dir: Path | None, chosen: tuple[tuple[str, str], ...]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    names = {group: _EXPERIMENT_GROUP if group == "experiment" else group for group in GROUPS}
    overrides = [f"{names[group]}={quoted(name)}" for group, name in chosen]
    if config_dir:
        overrides.append(f"hydra.searchpath=[{quoted(f'file://{config_dir}')}]")
    values: Any = OmegaConf.to_container(_hydra_compose("config", overrides, return_hydra_config=True))
    choices = values.pop("hydra")["runtime"]["choices"]
    return values, {group: choices.get(name) for group, name in names.items()}


def _hydra_compose(name: str, overrides: list[str], **options: Any) -> DictConfig:
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return hydra.compose(name, overrides, **options)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ else ""
        raise InputError(f"The settings cannot be composed: {str(error).strip()}{cause}") from None


def _experiment_settings(name: str | None, config_dir: Path | None, seen: Sequence[str] = ()) -> dict[str, Any]:
    """What an experiment's file sets, over what the experiments in its ``defaults`` do."""
    files = [folder / "experiment" / f"{name}.yaml" for folder in (CONF, config_dir) if folder and name not in seen]
    file = next((file for file in files if file.is_file()), None)
    if file is None:
        return {}
    try:
        settings: Any = dict(OmegaConf.to_container(OmegaConf.load(file)))  # type: ignore[arg-type]
    except (OmegaConfBaseException, yaml.YAMLError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{file} cannot be read as settings: {error}") from None
    defaults = settings.pop("defaults", [])
    if any("hydra/" in str(entry) for entry in defaults):
        settings.setdefault("hydra", {"launcher": None})
    for parent in (entry for entry in reversed(defaults) if isinstance(entry, str)):
        inherited = _experiment_settings(Path(parent).stem, config_dir, [*seen, str(name)])
        settings = OmegaConf.to_container(OmegaConf.merge(inherited, settings))
    return settings
