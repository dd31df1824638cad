"""What ``vfml extract features=ambulatory`` writes."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.frame_tables import write_columns, write_frames
from vfml.datasets.tables import write_table
from vfml.errors import InputError
from vfml.features.ambulatory.days import Day, days_of
from vfml.features.ambulatory.extractor import Ambulatory
from vfml.features.ambulatory.sensor import SENSOR_COLUMNS
from vfml.features.ambulatory.summary import voice_use
from vfml.features.base import Measured
from vfml.features.extraction import Extraction
from vfml.progress import say
from vfml.signals.ambulatory.segments import EDGES_S, KINDS
from vfml.signals.ambulatory.voice_use import VoiceUse
from vfml.store.files import plain, write_json
from vfml.store.workspace import safe_name

FORMAT_VERSION = 1
_WHO = ("subject", "label", "pair", "session", "age", "sex", "device")


def export(extraction: Extraction, out: Path) -> None:
    """Frames, windows, summaries and profiles. One recording's files lie in ``out`` itself."""
    assert isinstance(extraction.extractor, Ambulatory)
    # No model is fitted here, so each recording gives all that it can.
    extractor = replace(extraction.extractor, measures=None, use_spl=True)
    cohort, engine = extraction.sound, extraction.engine
    alone = len(extraction.cohort.recordings) == 1
    if alone and extractor.start is not None:
        cohort = replace(cohort, recordings=cohort.recordings.assign(start=str(extractor.start)))
    recordings = cohort.rows()
    stems = _unique([Path(recording.id).stem for recording in recordings])
    tables = [out / "frames.parquet"] if alone else [out / "frames" / f"{stem}.parquet" for stem in stems]
    jobs = list(zip(recordings, tables, strict=True))
    # One level of parallelism: across the recordings, unless they are too few to fill the cores.
    if alone or len(jobs) < engine.workers:
        outcomes = [_measure(extractor, job, alone=alone, threads=engine.workers, label="Measuring") for job in jobs]
    else:
        outcomes = list(engine.map(partial(_measure, extractor), jobs, label="Measuring recordings", threads=True))
    by_id = dict(zip(cohort.recordings.index, outcomes, strict=True))
    extraction.add_faults({id_: error.faults for id_, error in by_id.items() if isinstance(error, InputError)})
    measured = {id_: outcome for id_, outcome in by_id.items() if isinstance(outcome, Measured)}
    tables = [table for recording, table in jobs if recording.id in measured]
    cohort = cohort.subset(list(measured))
    recordings = cohort.rows()
    for note, count in Counter(note for id_ in measured for note in measured[id_].notes).items():
        say(note if alone else f"{count} of {len(measured)} recordings: {note}")

    days = days_of(cohort, measured)
    windows = {id_: table for day in days for id_, table in day.windows(measured).items()}
    summaries = {row.id: _summary(extractor, row, measured[row.id]) for row in recordings}
    about = {"format_version": FORMAT_VERSION, "simulated": cohort.simulated}
    if alone:
        (id_,) = measured
        write_table(windows.get(id_, measured[id_].values), out / "windows.csv")
        write_json(out / "summary.json", about | summaries[id_])
    else:
        write_json(out / "summary.json", about | {"recordings": summaries})
        _write_tables(cohort, days, measured, windows, out)
        sexes = [extractor.on(row).sex or row.sex for row in recordings]
        _write_manifest(cohort, [path.relative_to(out).as_posix() for path in tables], sexes, out)
        if cohort.has("subject"):
            from vfml.studies.voice_use import write_groups

            write_groups(cohort, measured, out)
    if extractor.profile:
        pages = _pages(extractor, cohort, days, measured, out)
        list(engine.map(_write_page, pages, label="Drawing profiles" if len(pages) > 1 else None))


def _measure(
    extractor: Ambulatory,
    job: tuple[Recording, Path],
    *,
    alone: bool = False,
    threads: int = 1,
    label: str | None = None,
) -> Measured | InputError:
    """Measure a recording and write its frames. A fault is returned, so that one message can list every file's."""
    recording, path = job
    try:
        frames, airflow = extractor.frames(recording, threads=threads, label=label)
    except InputError as error:
        return error
    path.parent.mkdir(exist_ok=True)
    with ThreadPoolExecutor(min(threads, 2)) as pool:
        written, measured = pool.submit(write_frames, frames, path), pool.submit(extractor.summarise, recording, frames)
    written.result()
    if airflow:
        target = path.with_stem("airflow") if alone else path.parent.with_name("airflow") / path.name
        target.parent.mkdir(exist_ok=True)
        write_columns(airflow.columns(), target)
    return measured.result()


def _summary(extractor: Ambulatory, recording: Recording, measured: Measured) -> dict[str, Any]:
    use, sensor = voice_use(measured), extractor.on(recording)
    summary: dict[str, Any] = {**use.summary(), "windows": len(measured.values), "frames": use.frames_by_state}
    summary["notes"] = measured.notes
    summary["spl_calibration"] = plain(sensor.spl_line())
    summary["airflow_calibration"] = plain(sensor.neck())
    if fit := sensor.spl_fit():
        summary["spl_calibration"] |= {name: getattr(fit, name) for name in ("r_squared", "residual_sd_db", "range_db")}
    if neck := sensor.neck_fit():
        summary["airflow_calibration"] |= {"error": neck.error, "f1_hz": neck.f1_hz, "vowel_s": neck.vowel_s}
    histograms = {name: values for name, values in use.tallies.items() if name.startswith((*KINDS, "voicing"))}
    return summary | {"segments": {"bin_edges_s": EDGES_S, **histograms}}


def _write_tables(
    cohort: Cohort, days: list[Day], measured: dict[str, Measured], windows: dict[str, pd.DataFrame], out: Path
) -> None:
    who = cohort.recordings.reindex(columns=list(_WHO)).dropna(axis=1, how="all")
    day_of = {id_: day.name for day in days for id_ in day.offsets_s}
    stacked = pd.concat(windows).droplevel(1) if windows else pd.DataFrame()
    write_table(who.assign(day=day_of).join(stacked, how="inner").reset_index(names="path"), out / "windows.csv")
    rows = []
    for day in days:
        use = VoiceUse.pool([voice_use(measured[id_]) for id_ in day.offsets_s])
        first_file = next(iter(day.offsets_s))
        rows.append({**who.loc[first_file], "day": day.name, "files": len(day.offsets_s), **use.summary()})
    write_table(pd.DataFrame(rows), out / "days.csv")


def _write_manifest(cohort: Cohort, paths: list[str], sexes: list[str | None], out: Path) -> None:
    """The same cohort as frame tables, which are under a hundredth of the size and hold no sound."""
    if cohort.has("subject"):
        rows = cohort.recordings.drop(columns=["path", "source", "origin", "channel", *SENSOR_COLUMNS], errors="ignore")
        rows.insert(0, "path", paths)
        write_table(rows.assign(sex=sexes, simulated=cohort.simulated), out / "manifest.csv")


def _pages(
    extractor: Ambulatory, cohort: Cohort, days: list[Day], measured: dict[str, Measured], out: Path
) -> list[tuple[Any, Path]]:
    """Each page with its path: one for a person's only day, or one for her week and one for each day of it."""
    from vfml.reporting.profile import WeekProfile, profiles_by_subject

    weeks = profiles_by_subject(extractor, cohort, days, measured)
    pages: list[tuple[Any, Path]] = []
    for folder, (subject, profiles) in zip(_unique(list(weeks)), weeks.items(), strict=True):
        home = out if len(weeks) == 1 else out / "profiles" / folder
        if len(profiles) == 1:
            pages.append((profiles[0], home / "profile.html"))
            continue
        pages.append((WeekProfile(subject, profiles), home / "week.html"))
        for name, profile in zip(_unique([profile.day.name for profile in profiles]), profiles, strict=True):
            pages.append((replace(profile, with_laboratory=False), home / "days" / name / "profile.html"))
    return pages


def _write_page(job: tuple[Any, Path]) -> None:
    page, path = job
    path.parent.mkdir(parents=True, exist_ok=True)
    page.write(path)


def _unique(names: Sequence[str]) -> list[str]:
    """File names that stay apart where the file system ignores case."""
    safe = [safe_name(name) for name in names]
    counts = Counter(name.casefold() for name in safe)
    clash = max(counts.values()) > 1
    return [f"{number}-{name}" if clash else name for number, name in enumerate(safe, 1)]
