"""Every command but the study itself. Each imports what it needs, so that none waits for the others' libraries."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vfml.cli.config import Settings, with_features
from vfml.errors import InputError
from vfml.progress import say
from vfml.store.keys import digest
from vfml.store.outputs import OutputFolder
from vfml.store.runs import Run, read_run
from vfml.store.workspace import Workspace

_SHOWN_ROWS = 20


def check(settings: Settings) -> None:
    from vfml.cli.loading import extractor_for, load_cohort, workspace_of
    from vfml.datasets.cohort import CohortError
    from vfml.reporting.check import Check, check_cohort

    _require(settings, "dataset", "vfml check dataset=manifest dataset.path=cohort.csv")
    faults: tuple[str, ...] = ()
    segmenter = settings.choices["model"] == "unet"
    try:
        cohort = load_cohort(settings, inspect_files=False, need_labels=not segmenter)
    except CohortError as error:
        cohort, faults = error.usable, error.faults  # type: ignore[assignment]
    with closing(settings.build("engine")) as engine:
        if segmenter:
            found = Check([f"{len(cohort.recordings)} files of {cohort.recordings['subject'].nunique()} subjects"])
            found.faults += _frame_faults(cohort, engine)
        else:
            found = check_cohort(
                cohort, extractor_for(settings, cohort), cache=workspace_of(settings).cache, engine=engine
            )
    print("\n".join(found.lines), flush=True)
    if faults := (*faults, *found.faults):
        print(f"vfml: {InputError(*faults)}", file=sys.stderr)
        sys.exit(2)
    print("No faults found.")


def extract(settings: Settings) -> None:
    from vfml.cli.loading import extractor_for, for_media, load_cohort, workspace_of
    from vfml.exports.measures import export
    from vfml.features.extraction import Extraction, cohort_of_files

    if settings["input"]:
        source = Path(settings["input"])
        extractor = (settings if source.is_dir() else for_media(settings, [source])).build("features")
        cohort = cohort_of_files(source, extractor.suffixes)
    else:
        _require(settings, "dataset", "vfml extract features=voice input=vowel.wav out=measures")
        cohort = load_cohort(settings, need_labels=False)
        extractor = extractor_for(settings, cohort)
        if extractor is None:
            raise InputError(f"'{cohort.name}' is a table of ready features, so there is nothing to extract.")
    output = _output(settings, "extracted", cohort.name, extractor, [str(item.path) for item in cohort.rows()])
    with closing(settings.build("engine")) as engine:
        extraction = Extraction.start(extractor, cohort, workspace_of(settings).cache, engine)
        with output.stage() as scratch:
            export(extraction, scratch)
            reasons = [f"{id_} cannot be measured: {reason}." for id_, reason in extraction.unusable.items()]
            if len(reasons) == len(cohort.recordings):
                raise InputError(*reasons)
    for reason in reasons[:_SHOWN_ROWS]:
        say(reason)
    count = len(cohort.recordings) - len(reasons)
    print(f"Measured {count} {'simulated ' * cohort.simulated}recording{'s' * (count != 1)} into {output.folder}")


def predict(settings: Settings) -> None:
    _require(settings, "run", "vfml predict run=DIR input=vowel.wav out=predicted")
    folder = Path(settings["run"])
    if not settings.given("dataset"):
        _require(settings, "input", f"vfml predict run={folder} input=FILE_OR_DIR")
    record, _ = read_run(folder)
    source = Path(settings["input"] or settings["dataset"].get("path", "cohort"))
    output = _output(settings, "predicted", source.stem, record["key"], source.resolve(), settings["features"])
    if record["task"] == "segmentation":
        from vfml.segmentation.apply import predict_masks

        with closing(settings.build("engine")) as engine, output.stage() as scratch:
            predict_masks(folder, [source], scratch, engine=engine)
        print(f"Masks are in {output.folder}")
        return
    from vfml.cli.loading import load_cohort
    from vfml.datasets.tables import write_table
    from vfml.prediction import apply
    from vfml.prediction.model import NOT_A_RISK

    model = _model(settings)
    with closing(settings.build("engine")) as engine:
        cache = Workspace(Path(settings["workspace"])).cache
        table = apply.predict(
            model, source if settings["input"] else load_cohort(settings, need_labels=False), cache=cache, engine=engine
        )
    with output.stage() as scratch:
        write_table(table.assign(**{"simulated_model": True} if model.simulated else {}), scratch / "predictions.csv")
    shown = table.filter(["row" if "row" in table else "path", "subject", "probability", "prediction", "flags"])
    print(shown.head(_SHOWN_ROWS).to_string(index=False, float_format="{:.2f}".format, na_rep=""))
    for note, count in table["notes"].replace("", None).value_counts().items():
        print(f"Note on {count} of {len(table)}: {note}")
    if flagged := int(table["flags"].ne("").sum()):
        print(
            f"Warning: {flagged} of {len(table)} inputs are flagged as unlike the training data; do not rely on them."
        )
    print(
        "The model was trained on simulated data, so it says nothing about real voices.\n" * model.simulated
        + NOT_A_RISK
    )
    print(f"Predictions: {output.folder / 'predictions.csv'}")


def validate(settings: Settings) -> None:
    from vfml.cli.studies import announce
    from vfml.tracking import Tracker

    for key in ("run", "dataset"):
        _require(settings, key, "vfml validate run=DIR dataset=manifest dataset.path=other.csv")
    record, _ = read_run(Path(settings["run"]))
    workspace = Workspace(Path(settings["workspace"]))
    with closing(Tracker(workspace, **settings["tracking"])) as tracker, closing(settings.build("engine")) as engine:
        from vfml.cli.loading import load_cohort
        from vfml.prediction import external
        from vfml.study import write_config, write_run

        options = {key: settings[key] for key in ("permutations", "seed")}
        cohort = load_cohort(settings, inspect_files=False)
        outcome = external.validate(_model(settings), cohort, **options, cache=workspace.cache, engine=engine)
        name, key = f"{record['name']} external", digest(record["key"], outcome.data_key, outcome.scored.score, options)
        run = Run(Path(settings["out"] or workspace.output("runs", name, key)), key, name)
        write_config(run, {"run": settings["run"], "dataset": settings["dataset"], **options})
        write_run(outcome, run, model=record["model"])
        announce(run.folder, workspace, tracker)


def leaderboard(settings: Settings) -> None:
    show_leaderboard(Workspace(Path(settings["workspace"])), settings["out"])


def show_leaderboard(workspace: Workspace, out: str | None) -> None:
    from vfml.reporting.leaderboard import leaderboard as rank
    from vfml.reporting.leaderboard_files import correction, readable, write_leaderboard

    boards = rank(workspace)
    output = OutputFolder(Path(out or workspace.folder / "leaderboard"), "leaderboard")
    with workspace.lock(output.folder.resolve()), output.stage() as scratch:
        write_leaderboard(boards, scratch)
    for board in boards[:_SHOWN_ROWS]:
        table = readable(board)[board.rows["rank"].fillna(0) <= _SHOWN_ROWS]
        print(f"\n{board.title}\n{table.to_string(index=False)}\n{correction(board)}")
    print(f"\nLeaderboard: {output.folder / 'leaderboard.html'}")


def simulate(settings: Settings) -> None:
    from vfml.cli.arguments import groups
    from vfml.datasets.simulation import MANIFEST, Simulation

    name = str(settings.choices["dataset"])
    simulation = None if "path" in settings["dataset"] else settings.build("dataset")
    if not isinstance(simulation, Simulation):
        names = [name for name in groups(None)["dataset"] if name.startswith("sim_")]
        raise InputError(f"dataset={name} is not a simulation. Choose from: {', '.join(names)}.")
    output = _output(settings, "simulated", name, simulation)
    output.refuse_foreign([MANIFEST])
    with output.stage() as scratch:
        simulation.write(scratch)
    print(f"Wrote a simulated cohort. Study it with dataset=manifest dataset.path={output.folder / MANIFEST}")


def log(settings: Settings) -> None:
    from vfml.tracking import Tracker

    workspace = Workspace(Path(settings["workspace"]))
    folders = (
        [Path(settings["run"])] if settings["run"] else [path for path in workspace.runs().values() if path.is_dir()]
    )
    with closing(Tracker(workspace, **settings["tracking"])) as tracker:
        for folder in folders:
            read_run(folder)
            if problem := tracker.log(folder):
                raise InputError(
                    f"MLflow did not record {folder} ({problem}). Check MLFLOW_TRACKING_URI, and try again."
                )
    print(f"MLflow holds {len(folders)} run{'s' * (len(folders) != 1)} from here.")


def _frame_faults(cohort: Any, engine: Any) -> tuple[str, ...]:
    from vfml.segmentation.frames import collect_frames

    try:
        with TemporaryDirectory() as scratch:
            collect_frames(cohort, Path(scratch), frames_per_video=1, fps=None, engine=engine)
    except InputError as error:
        return error.faults
    return ()


def _require(settings: Settings, key: str, example: str) -> None:
    if not (settings.given(key) or (key == "dataset" and settings.choices["experiment"])):
        raise InputError(f"{key}= is needed, as in `{example}`.")


def _output(settings: Settings, kind: str, name: str, *identity: Any) -> OutputFolder:
    key = digest(kind, *identity)
    return OutputFolder(Path(settings["out"] or Workspace(Path(settings["workspace"])).output(kind, name, key)), key)


def _model(settings: Settings) -> Any:
    from vfml.prediction.model import Model

    model = Model.load(settings["run"], settings["trust"])
    return replace(model, extractor=with_features(model.extractor, settings))
