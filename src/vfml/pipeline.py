"""From a study to its run folder: key, lock, run, save. Python and the command line both come through here."""

from __future__ import annotations

import platform
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vfml import __version__
from vfml.errors import InputError
from vfml.progress import say
from vfml.store.keys import code_digest, digest, file_digest
from vfml.store.runs import Run
from vfml.store.settings import imported_names
from vfml.store.workspace import Workspace, safe_name

if TYPE_CHECKING:
    from vfml.engine import Engine
    from vfml.evaluation.result import Result
    from vfml.kinds.base import Study
    from vfml.prediction.external import External
    from vfml.reporting.page import Section

# Those whose arithmetic can move a score.
_LIBRARIES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "numba", "optuna", "torch", "torchaudio"),
    *("soundfile", "soxr", "av", "opencv-python-headless", "opensmile"),
)


@dataclass(frozen=True)
class Origin:
    """How a run was asked for. It is recorded, but decides nothing, and so is no part of the run's key."""

    name: str
    command: str
    experiment: str | None = None
    model: str | None = None
    """The short name by which the model was chosen."""
    config_dir: Path | None = None


def run_study(
    study: Study,
    data: Any,
    origin: Origin,
    workspace: Workspace,
    engine: Engine,
    *,
    out: Path | None = None,
    below: Path | None = None,
) -> Path:
    """Run a study on what it has loaded, unless that run has already finished, and return the run's folder.

    The folder is ``out``, or else one named for the run, ``below`` another or in the workspace.
    """
    settings, key = _identify(study, data)
    folder = out or (below or workspace.folder / "runs") / f"{safe_name(origin.name)}-{key[:8]}"
    with workspace.lock(folder.resolve()):
        run = _open(study, folder, key, origin)
        if run.finished:
            say(f"{origin.name} has already finished with these data and settings.")
        else:
            with run.started({"experiment": origin.experiment, **settings}):
                study.run(data, run, engine)
    return folder


def save(
    outcome: Result | External, folder: Path | str, *, extras: Sequence[Callable[[Result], Section | None]] = ()
) -> Path:
    """Write a run folder, the same that the command line writes for this study.

    Parameters
    ----------
    outcome
        What ``evaluate`` or ``validate`` returned.
    folder
        It may hold other files, but no other run.
    extras
        Functions that each add a section to the report of a cross-validated result.

    Returns
    -------
    pathlib.Path
        The report.

    Examples
    --------
    >>> import vfml
    >>> vfml.save(vfml.evaluate(vfml.simulated_table(), permutations=0), "run").as_posix()
    'run/report.html'
    """
    from vfml.evaluation.result import Result
    from vfml.kinds.features import ExternalStudy, FeatureStudy

    if extras and not isinstance(outcome, Result):
        raise InputError("extras are sections of a cross-validated result. Save an external test without them.")
    study: Any = FeatureStudy.of(outcome, extras) if isinstance(outcome, Result) else ExternalStudy.of(outcome)
    settings, key = _identify(study, outcome.examples)
    run = _open(study, Path(folder), key, Origin(Path(folder).name, shlex.join(["python", *sys.orig_argv[1:]])))
    with run.started({"experiment": None, **settings}):
        study.write(outcome, run)
    return run.folder / "report.html"


@cache
def library_versions() -> dict[str, str]:
    """Those of vfml, Python and the installed libraries that can move a score."""
    versions = {"vfml": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue  # an extra
    return versions


def _identify(study: Study, data: Any) -> tuple[dict[str, Any], str]:
    """The run's settings, and its key: the same for the same data, settings and code, wherever the files lie."""
    settings = study.settings(data)
    placeless = {name: value for name, value in settings.items() if name != "run"}
    if isinstance(settings["dataset"], dict):
        placeless["dataset"] = settings["dataset"] | {"path": None}
    if "extras" in settings:  # their names are only handles
        placeless["extras"] = list(settings["extras"].values())
    return settings, digest(placeless, study.content(data), _own_code(), code_digest(imported_names(settings)))


def _open(study: Study, folder: Path, key: str, origin: Origin) -> Run:
    about = {"task": study.task, "command": origin.command, "config_dir": origin.config_dir}
    if origin.model:
        about["model"] = origin.model
    return Run(folder, key, origin.name, about | {"versions": library_versions()})  # type: ignore[operator]


@cache
def _own_code() -> str:
    return digest([file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))])
