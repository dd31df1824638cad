"""The named choices of each group. A model or a feature set is registered once, by its file under ``conf/``."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from vfml.errors import InputError, suggest

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE.parents[1] / "conf" if _PACKAGE.parent.name == "src" else _PACKAGE / "conf"
GROUPS = ("cv", "dataset", "engine", "experiment", "features", "model", "search", "select")
HINTS = ("default_dataset", "default_features", "default_model")
"""Keys with which a choice suggests its companions. They are no arguments of its ``_target_``."""


def names_in(group: str, config_dir: Path | None = None) -> list[str]:
    """A group's choices: ours, and those in a user's folder."""
    return sorted({path.stem for folder in (CONF, config_dir) if folder for path in folder.glob(f"{group}/*.yaml")})


def require_name(group: str, name: str, config_dir: Path | None = None) -> None:
    """Stop unless the group has this choice, and offer the nearest."""
    if name not in names_in(group, config_dir):
        raise InputError(f"There is no {group} '{name}'. {suggest(name, names_in(group, config_dir))}")


def build(group: str, name: str, seed: int = 0) -> Any:
    """What ``group=name`` gives on the command line, for a model or a feature set that is named in Python."""
    import yaml

    require_name(group, name)
    settings = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    target = resolve_name(settings.pop("_target_"))
    return target(**{key: seed if value == "${seed}" else value for key, value in settings.items() if key not in HINTS})
