"""Running one study, or a sweep of them."""

import inspect
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vfml
from vfml.cli.config import Settings
from vfml.errors import InputError
from vfml.progress import say
from vfml.store.keys import digest, file_digest
from vfml.store.runs import Run, read_run
from vfml.store.workspace import Workspace, safe_name
from vfml.tracking import Tracker

if TYPE_CHECKING:
    from vfml.datasets.cohort import Cohort
    from vfml.engine import Engine
    from vfml.features.base import Examples

_NOT_PART_OF_A_RUN = ("workspace", "out", "engine", "tracking", "input", "run", "trust")


def run_studies(members: list[Settings]) -> None:
    workspace = Workspace(Path(members[0]["workspace"]))
    # First of all, so that MLflow starts while this process imports and works.
    with (
        closing(Tracker(workspace, **members[0]["tracking"])) as tracker,
        closing(members[0].build("engine")) as engine,
    ):
        if not members[0].arguments.multirun:
            study = Study.of(members[0])
            announce(study.load(engine, {}).run(engine), workspace, tracker)
        else:
            _sweep(members, engine, workspace, tracker)


def announce(folder: Path, workspace: Workspace, tracker: Tracker) -> None:
    """Show a finished run's summary, and record it."""
    workspace.register(folder)
    print("\n".join(["", *read_run(folder)[0]["summary"], f"Report: {folder / 'report.html'}"]), flush=True)
    if problem := tracker.log(folder):
        say(f"The run is complete, but MLflow did not record it ({problem}). Send it later with `vfml log`.")


@dataclass
class Study:
    settings: Settings
    model: Any
    protocol: dict[str, Any]
    cohort: "Cohort | None" = None
    examples: "Examples | None" = None

    @classmethod
    def of(cls, settings: Settings) -> "Study":
        """Everything that can be checked without reading any data."""
        from vfml.models.catalogue import WrongFeatures, check_features

        model = settings.build("model")
        from_table = settings["dataset"]["_target_"].endswith("read_features")
        if getattr(model, "task", None) == "segmentation":
            if from_table or settings.given("features"):
                raise WrongFeatures("A segmenter cannot use features: it trains on images. Choose another model.")
            return cls(settings, model, {})
        check_features(model, "table" if from_table else settings.build("features").name)
        set_by_hand = [item.key.removeprefix("model.") for item in settings.overrides if item.key.startswith("model.")]
        protocol = {group: settings.build(group) for group in ("cv", "select")}
        protocol["search"] = settings.build("search", fixed=set_by_hand)
        settings.extras()
        return cls(settings, model, protocol | {key: settings[key] for key in ("by", "score", "seed")})

    @property
    def name(self) -> str:
        choices = self.settings.choices
        swept = [item for item in self.settings.overrides if item.swept and item.key not in ("experiment", "model")]
        model = [choices["model"]] if not choices["experiment"] or self.settings.given("model") else []
        parts = [
            choices["experiment"],
            *model,
            *(f"{item.key.rpartition('.')[2]}={Path(item.text).name}" for item in swept),
        ]
        return " ".join(part for part in parts if part)

    @property
    def quick(self) -> bool:
        """Whether much of its time goes on the report, which one core writes."""
        return bool(self.protocol) and self.settings["permutations"] == 0

    def load(self, engine: "Engine", loaded: dict[str, Any]) -> "Study":
        """Read the cohort and measure it. ``loaded`` holds what other members of a sweep have, faults included."""
        from vfml.cli.loading import extractor_for, load_cohort, workspace_of
        from vfml.features.extraction import extract

        settings, segmenter = self.settings, not self.protocol
        key = digest(settings["dataset"], settings["features"], segmenter)
        if key not in loaded:
            try:
                cohort = load_cohort(settings, inspect_files=not segmenter, need_labels=not segmenter)
                cache = workspace_of(settings).cache
                loaded[key] = (
                    cohort,
                    None if segmenter else extract(cohort, extractor_for(settings, cohort), cache=cache, engine=engine),
                )
            except InputError as error:
                loaded[key] = error
        if isinstance(loaded[key], InputError):
            raise loaded[key]
        self.cohort, self.examples = loaded[key]
        return self

    def run(self, engine: "Engine") -> Path:
        """The run's folder. A finished run of the same data, settings and code is not repeated."""
        from vfml.study import write_config

        settings, key = self.settings, self._key()
        workspace = Workspace(Path(settings["workspace"]))
        folder = Path(settings["out"]) if settings["out"] else workspace.output("runs", self.name, key)
        if settings["out"] and settings.arguments.multirun:
            folder /= f"{safe_name(self.name)}-{key[:8]}"
        with workspace.lock(folder.resolve()):
            run = Run(folder, key, self.name)
            if run.finished:
                say(f"{self.name} has already finished with these data and settings.")
            else:
                with run.undone_if_refused():
                    write_config(run, {"experiment": settings.choices["experiment"], **settings.values})
                    self._fit(run, engine)
        return folder

    def _fit(self, run: Run, engine: "Engine") -> None:
        settings = self.settings
        if self.examples is None:
            from vfml.segmentation.study import run_segmentation

            assert self.cohort
            run_segmentation(
                self.cohort, self.model, run, seed=settings["seed"], engine=engine, **settings["segmentation"]
            )
            return
        from vfml.evaluation.result import evaluate, planned_permutations
        from vfml.study import write_run

        result = evaluate(
            self.examples, self.model, **self.protocol, permutations=0, engine=engine, checkpoints=run.checkpoints
        )
        planned = planned_permutations(self.model, settings["permutations"])
        write_run(result, run, extras=settings.extras(), permutations=planned, model=settings.choices["model"])

    def _key(self) -> str:
        assert self.cohort
        settings = {key: value for key, value in self.settings.values.items() if key not in _NOT_PART_OF_A_RUN}
        settings["dataset"] = {key: value for key, value in settings["dataset"].items() if key != "path"}
        rows = self.cohort.recordings.drop(columns=["path", "origin", "source"], errors="ignore")
        if self.examples is None:
            folder = self.cohort.folder or Path()
            files = [folder / name for name in self.cohort.recordings.filter(["path", "mask"]).stack() if name]
            content: Any = [file_digest(path) for path in files if path.exists()]
            rows = rows.drop(columns="mask", errors="ignore")
        else:
            content = digest(
                self.examples.features.to_numpy(), list(self.examples.features), self.examples.fingerprints
            )
        fixed = self.protocol and self.protocol["search"].fixed
        return digest(settings, fixed, rows.to_csv(), content, _code(inspect.getfile(type(self.model))))


@cache
def _code(model_file: str) -> str:
    """Changes with vfml's own source and with the file that defines the model."""
    package = Path(vfml.__file__).parent
    return digest([file_digest(path) for path in [*sorted(package.rglob("*.py")), Path(model_file)]])


def _sweep(members: list[Settings], engine: "Engine", workspace: Workspace, tracker: Tracker) -> None:
    from vfml.cli.commands import show_leaderboard
    from vfml.engine import Engine
    from vfml.models.catalogue import WrongFeatures

    studies, failures, unsuited = [], [], {}
    for settings in members:
        try:
            studies.append(Study.of(settings))
        except InputError as error:
            say(f"Skipping {_label(settings)}: {error}")
            if isinstance(error, WrongFeatures):
                unsuited[settings.choices["model"]] = f"{_label(settings)}: {error}"
            else:
                failures.append(f"{_label(settings)}: {error}")
    # In a grid of models and feature sets, a model only has to suit one of them.
    failures += [
        fault for model, fault in unsuited.items() if all(item.settings.choices["model"] != model for item in studies)
    ]
    ready: list[Study] = []
    loaded: dict[str, Any] = {}
    for study in studies:
        try:
            ready.append(study.load(engine, loaded))
        except InputError as error:
            failures += error.faults

    def finish(study: Study, outcome: Path | str) -> None:
        if isinstance(outcome, str):
            say(f"{_label(study.settings)} failed: {outcome}")
            failures.append(f"{_label(study.settings)}: {outcome}")
        else:
            print(f"\n== {study.name}", end="")
            announce(outcome, workspace, tracker)

    # One level of parallelism: across the quick members, and inside each of the others.
    across = [study for study in ready if study.quick and type(engine) is Engine and len(ready) > engine.workers]
    for study, outcome in zip(across, engine.map(_attempt, across, label="Sweep"), strict=True):
        finish(study, outcome)
    for study in (study for study in ready if all(study is not other for other in across)):
        finish(study, _attempt(study, engine))
    if workspace.runs():
        show_leaderboard(workspace, None)
    if failures:
        raise InputError(*dict.fromkeys(failures))


def _attempt(study: Study, engine: "Engine | None" = None) -> Path | str:
    from vfml.engine import Engine

    try:
        return study.run(engine or Engine(1))
    except Exception as error:  # one member's failure must not cost the others
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _label(settings: Settings) -> str:
    return " ".join(f"{item.key}={item.text}" for item in settings.overrides if item.swept) or " ".join(sys.argv[1:])
