"""The cohort and feature set that a command's settings name."""

from pathlib import Path
from typing import Any

from vfml.cli.config import Settings
from vfml.datasets.cohort import Cohort, CohortError
from vfml.datasets.manifest import NoLabels
from vfml.datasets.simulation import Simulation
from vfml.datasets.video import VIDEO_SUFFIXES
from vfml.errors import InputError
from vfml.features.base import Extractor
from vfml.features.extraction import file_faults
from vfml.store.workspace import Workspace


def workspace_of(settings: Settings) -> Workspace:
    return Workspace(Path(settings["workspace"]))


def load_cohort(settings: Settings, *, inspect_files: bool = True, need_labels: bool = True) -> Cohort:
    """A faulty manifest's message also lists what is wrong with the files that it names."""
    try:
        try:
            dataset = settings.build("dataset")
        except NoLabels:
            if need_labels:
                raise
            dataset = settings.build("dataset", label=None)
    except CohortError as error:
        usable = error.usable
        if inspect_files and usable and (extractor := extractor_for(settings, usable)):
            raise InputError(*error.faults, *file_faults(extractor, usable)) from None
        raise
    if isinstance(dataset, Simulation):
        workspace = workspace_of(settings)
        with workspace.lock(dataset):
            return dataset.cohort(workspace.cache)
    return dataset


def for_media(settings: Settings, paths: list[Any]) -> Settings:
    """Video takes ``features=hsv`` when nobody named a feature set."""
    named = settings.choices["experiment"] or any(item.key == "features" for item in settings.overrides)
    video = bool(paths) and all(
        isinstance(path, Path) and (path.suffix.lower() in VIDEO_SUFFIXES or path.is_dir()) for path in paths
    )
    return (
        settings.with_choice("features", "hsv")
        if video and not named and settings.choices["features"] == "voice"
        else settings
    )


def extractor_for(settings: Settings, cohort: Cohort) -> Extractor | None:
    if cohort.table is not None:
        return None
    return for_media(settings, list(cohort.recordings.get("path", []))).build("features")
