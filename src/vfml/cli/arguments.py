"""The words of a command. Paths and column names are taken as typed: Hydra's grammar rejects many of them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vfml.errors import InputError, suggest

COMMANDS = ("check", "extract", "predict", "validate", "leaderboard", "simulate", "log")
_OPTIONS = {"-h": "help", "--help": "help", "--version": "version", "--cfg": "cfg"}
_TEXT = re.compile(
    r"(.*\.)?(path|out|input|run|workspace|address|segmenter|by)|dataset\.(subject(_pattern)?|label|positive|pair)"
)
_NAMES = re.compile(r"dataset\.(ignore|keep|diagnoses)|trust")
_NEVER_SWEPT = re.compile(r"out|workspace|dataset\.subject_pattern")

_PACKAGE = Path(__file__).parents[1]
_CHECKOUT = _PACKAGE.parents[1]
CONF = _CHECKOUT / "conf" if _PACKAGE.parent.name == "src" else _PACKAGE / "conf"


@dataclass(frozen=True)
class Override:
    key: str
    text: str
    forced: bool = False
    """Written with Hydra's ``+``, so that the key need not be known."""
    swept: bool = False

    @property
    def value(self) -> Any:
        text = _unquoted(self.text)
        if self.text == "null":
            return None
        if _TEXT.fullmatch(self.key):
            return str(Path(text).expanduser()) if text.startswith("~/") else text
        if _NAMES.fullmatch(self.key):
            inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
            return [_unquoted(name.strip()) for name in re.findall(r"\s*'[^']*'|\s*\"[^\"]*\"|[^,]+", inner)]
        parsed = _hydra(self.text)
        if parsed and parsed.is_sweep_override():
            raise InputError(
                f"{self.key}={self.text} has several values. Add -m to sweep them, or write a list as [{self.text}]."
            )
        return parsed.value() if parsed else text

    def choices(self) -> list["Override"]:
        """One override for each value of a sweep."""
        if (
            _NEVER_SWEPT.fullmatch(self.key)
            or _NAMES.fullmatch(self.key)
            or (_TEXT.fullmatch(self.key) and Path(self.text).exists())
        ):
            return [self]
        if _TEXT.fullmatch(self.key):
            texts = self.text.split(",") if _unquoted(self.text) == self.text else [self.text]
        else:
            parsed = _hydra(self.text)
            texts = list(parsed.sweep_string_iterator()) if parsed and parsed.is_discrete_sweep() else [self.text]
        return [Override(self.key, text, self.forced, swept=len(texts) > 1) for text in texts]


@dataclass
class Arguments:
    command: str = "run"
    overrides: list[Override] = field(default_factory=list)
    multirun: bool = False
    config_dir: Path | None = None
    option: str | None = None

    def members(self) -> Iterator[tuple[Override, ...]]:
        return itertools.product(*(item.choices() if self.multirun else [item] for item in self.overrides))


def parse(argv: list[str]) -> Arguments:
    arguments = Arguments(option=None if argv else "help")
    words = iter(argv)
    for word in words:
        name, equals, text = word.partition("=")
        if word in _OPTIONS or word == "help":
            arguments.option = _OPTIONS.get(word, word)
        elif word == "job" and arguments.option == "cfg":  # Hydra's own spelling is --cfg job
            continue
        elif word in ("-m", "--multirun"):
            arguments.multirun = True
        elif name in ("--config-dir", "-cd"):
            arguments.config_dir = Path(text or next(words, "")).absolute()
            if not arguments.config_dir.is_dir():
                raise InputError(f"--config-dir {arguments.config_dir} is not a folder. Check the path.")
        elif word.startswith("-"):
            known = [*_OPTIONS, "--multirun", "--config-dir"]
            raise InputError(f"There is no option '{name}'. Settings are written key=value. {suggest(name, known)}")
        elif equals or re.fullmatch(r"~[\w.]+", word):
            arguments.overrides.append(Override(name.lstrip("+"), text, name.startswith("+")))
        elif word in COMMANDS and arguments.command == "run":
            arguments.command = word
        else:
            raise InputError(
                f"'{word}' is neither a command nor key=value; quote a path with spaces. {suggest(word, COMMANDS)}"
            )
    if arguments.multirun and arguments.command != "run":
        raise InputError(f"-m sweeps studies. Run `vfml {arguments.command}` once for each value.")
    return arguments


def groups(config_dir: Path | None) -> dict[str, list[str]]:
    """The names of the YAML files in each configuration group."""
    found: dict[str, set[str]] = {}
    for path in (path for folder in (CONF, config_dir) if folder for path in folder.glob("*/*.yaml")):
        found.setdefault(path.parent.name, set()).add(path.stem)
    return {group: sorted(names) for group, names in sorted(found.items())}


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text[0] not in text[1:-1]
    return text[1:-1] if quoted else text


def _hydra(text: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except HydraException:
        return None
