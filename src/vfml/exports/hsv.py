"""What `vfml extract features=hsv` writes: the waveform, cycles, summary, kymograms and a page."""

from collections.abc import Mapping
from functools import partial
from os.path import commonpath, normpath
from pathlib import Path

import numpy as np
import pandas as pd

from vfml.datasets.cohort import Recording
from vfml.datasets.tables import write_table
from vfml.datasets.video import unique_stems, write_image
from vfml.errors import InputError, Unusable
from vfml.features.extraction import Extraction
from vfml.features.hsv import HsvFeatures
from vfml.progress import say
from vfml.reporting.page import write_report
from vfml.reporting.style import styled
from vfml.reporting.video_figures import vibration_sections
from vfml.signals.video.measures import SECTION_NAMES, Vibration
from vfml.signals.video.waveform import voiced_segments_s
from vfml.store.files import write_json

FORMAT_VERSION = 1


def export(extraction: Extraction, out: Path) -> None:
    """One video's files go into `out`. Several get a folder each, and one table `features.csv`."""
    recordings, engine = extraction.sound.rows(), extraction.engine
    features, simulated = extraction.extractor, extraction.cohort.simulated
    assert isinstance(features, HsvFeatures)
    if len(extraction.cohort.recordings) == 1:
        summary = _export(features, simulated, engine.workers, (recordings[0], out))
        if isinstance(summary, Exception):
            raise summary if isinstance(summary, InputError) else InputError(f"{recordings[0].id}: {summary}.")
        for line in [_finding(summary), *filter(None, str(summary["notes"]).split("; "))]:
            say(line)
        return
    paths = [Path(normpath(Path(str(recording.path)).absolute())) for recording in recordings]
    root = commonpath([path.parent for path in paths])
    names = unique_stems([path.relative_to(root) for path in paths])
    tasks = [(recording, out / name) for recording, name in zip(recordings, names, strict=True)]
    summaries = engine.map(partial(_export, features, simulated, None), tasks, label="Measuring videos")
    rows, faults = {}, {}
    for recording, name, summary in zip(recordings, names, summaries, strict=True):
        if isinstance(summary, InputError):
            faults[recording.id] = summary.faults
        elif isinstance(summary, Exception):
            extraction.unusable[recording.id] = str(summary)
        else:
            rows[recording.id] = {"folder": name, **summary}
    extraction.add_faults(faults)
    rows |= {id_: {"notes": reason} for id_, reason in extraction.unmeasured.items()}
    known = extraction.cohort.recordings.reindex(columns=["subject", "label"]).dropna(axis=1, how="all")
    table = known.join(pd.DataFrame.from_dict(rows, orient="index")).reset_index(names="path")
    write_table(table.assign(simulated=True) if simulated else table, out / "features.csv")


def _export(
    features: HsvFeatures, simulated: bool, jobs: int | None, task: tuple[Recording, Path]
) -> dict[str, float | str] | Exception:
    """Write one video's files. Gives its row of the table, or the error, so that the other videos go on.

    `jobs` is None for one video among many, which shares the cores and the progress bar.
    """
    recording, out = task
    try:
        video, vibration = features.analyse(recording, jobs or 1, show_progress=jobs is not None)
    except (InputError, Unusable) as error:
        return error
    out.mkdir(parents=True, exist_ok=True)
    _write_measures(vibration, out, "classical" if features.segmenter is None else "unet")
    row: dict[str, float | str] = {**vibration.summary, "cycles": len(vibration.cycles)}
    with styled():
        lead = [_finding(row), *(f"Note: {note}." for note in vibration.notes)]
        sections = vibration_sections(video, vibration)
        write_report(out / "report.html", f"Vibration in {video.path.name}", lead, sections, simulated=simulated)
    return row | {"notes": "; ".join(vibration.notes)}


def _finding(row: Mapping[str, float | str]) -> str:
    if not row["cycles"]:
        return "The glottis was traced, but no whole cycle was found."
    return (
        f"{row['cycles']} cycle(s) at {row['f0_hz']:.1f} Hz: open quotient {row['open_quotient']:.2f}, "
        f"gap index {row['gap_index']:.2f}, amplitude symmetry {row['amplitude_symmetry']:.2f}."
    )


def _write_measures(vibration: Vibration, out: Path, method: str) -> None:
    trace, cycles = vibration.trace, vibration.cycles
    spans_s = voiced_segments_s(trace.area_px, cycles, trace.fps)
    time_s = np.arange(len(trace.area_px)) / trace.fps
    # A frame is voiced when more segments have begun than have ended.
    voiced = np.searchsorted(spans_s[:, 0], time_s, side="right") > np.searchsorted(spans_s[:, 1], time_s)
    pixels = {
        "area_px": trace.area_px,
        "left_area_px": trace.side_area_px[:, 0],
        "right_area_px": trace.side_area_px[:, 1],
        "drift_x_px": trace.drift_px[:, 0],
        "drift_y_px": trace.drift_px[:, 1],
    }
    gaw = pd.DataFrame(pixels, dtype=float).round(2).assign(voiced=voiced)
    gaw.insert(0, "time_s", time_s)
    write_table(gaw, out / "gaw.csv")
    write_table(pd.DataFrame({"start_s": cycles.start / trace.fps, **vibration.per_cycle}), out / "cycles.csv")
    segments = [{"onset_s": start, "offset_s": stop} for start, stop in spans_s]
    about = {"format_version": FORMAT_VERSION, "segmentation": method, "fps": trace.fps, "frames": len(time_s)}
    ending = {"cycles": len(cycles), "voiced_segments": segments, "notes": vibration.notes}
    write_json(out / "summary.json", about | vibration.summary | ending)
    assert trace.kymograms is not None
    for name, image in zip(SECTION_NAMES, trace.kymograms.images, strict=True):
        write_image(out / f"kymogram_{name}.png", image[..., 0] if image.shape[-1] == 1 else image)
