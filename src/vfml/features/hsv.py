"""High-speed video as features: measures of the area waveform and of kymograms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os.path import commonpath, normpath
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

from vfml.datasets.cohort import Cohort, Recording
from vfml.datasets.tables import write_table
from vfml.datasets.video import VIDEO_SUFFIXES, Video, capture_rate, sidecars, unique_stems, write_image
from vfml.errors import InputError, Unusable, require_extra
from vfml.features.base import Extractor, Measured
from vfml.progress import say
from vfml.signals.video.measures import SECTION_NAMES, Vibration, kymogram_image, measure_vibration
from vfml.signals.video.tracing import MaskSource, trace_glottis
from vfml.signals.video.waveform import voiced_segments_s
from vfml.storage import digest, file_digest, write_json

if TYPE_CHECKING:
    from vfml.features.extraction import Extraction

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class HsvFeatures(Extractor):
    """`fps` is the capture rate of videos for which neither the manifest nor a sidecar gives one.

    `segmenter` is the folder of a finished `cnn_glottis` run. Without one, the classical path finds the glottis.
    """

    name: ClassVar[str] = "hsv"
    suffixes: ClassVar[tuple[str, ...]] = (*VIDEO_SUFFIXES, "/")
    uses: ClassVar[tuple[str, ...]] = ("fps",)

    fps: float | None = None
    segmenter: str | None = None
    segmenter_key: str | None = None
    """Settled: the content of the weights, so that a classifier is never applied through another segmenter."""

    def inspect(self, recording: Recording) -> None:
        self._open(recording)

    def settle(self, cohort: Cohort) -> Self:
        if self.segmenter is None:
            return self
        weights = self._weights()
        return replace(self, segmenter=str(weights.absolute()), segmenter_key=file_digest(weights))

    def sources(self, recording: Recording) -> list[Path]:
        assert recording.path is not None
        return [recording.path, *sidecars(recording.path)]

    def measure(self, recording: Recording) -> Measured:
        video, vibration = self.analyse(recording)
        if not len(vibration.cycles):
            raise Unusable("the clip is too short, or its outlines too noisy, to show a whole cycle")
        # Sizes in pixels say how near the endoscope was, and the side of an asymmetry is not its severity.
        values = {
            name: abs(value)
            for name, value in vibration.summary.items()
            if "_px" not in name and name != "stiffness_per_s"
        }
        values["stiffness_per_cycle"] = vibration.summary["stiffness_per_s"] / values["f0_hz"]
        trace, image = vibration.trace, kymogram_image(vibration)
        assert image is not None
        facts = {
            "sample_rate_hz": trace.fps,
            "duration_s": len(trace.area_px) / trace.fps,
            "image_height_px": video.shape[0],
            "image_width_px": video.shape[1],
        }
        fingerprint = digest(np.nan_to_num(trace.area_px))
        return Measured(pd.DataFrame([values]), facts, fingerprint, vibration.notes, {"kymogram": image.ravel()})

    def analyse(self, recording: Recording, jobs: int = 1, *, show_progress: bool = False) -> tuple[Video, Vibration]:
        """Everything that is measured on one video, frame by frame and cycle by cycle."""
        video, fps = self._open(recording)
        vibration = measure_vibration(
            trace_glottis(replace(video, show_progress=show_progress), fps, self._segmenter(jobs))
        )
        if self.fps not in (None, fps):
            overruled = "features.fps was not used: the manifest or a sidecar gives this video another rate"
            vibration = replace(vibration, notes=(*vibration.notes, overruled))
        return video, vibration

    def describe(self) -> str:
        path = "k-means on motion-compensated kymograms" if self.segmenter is None else "a U-Net"
        return (
            f"The glottis was segmented by {path}. Features were the medians over cycles of measures of the glottal "
            "area waveform and of kymograms at five cross-sections; none was in units of pixels."
        )

    def export(self, extraction: Extraction, out: Path) -> None:
        """One video's files go into `out`. Several get a folder each, and one table `features.csv`."""
        recordings, engine = extraction.cohort.rows(), extraction.engine
        simulated = extraction.cohort.simulated
        if len(recordings) == 1:
            outcome = self._export(simulated, engine.workers, (recordings[0], out))
            if isinstance(outcome, Exception):
                raise outcome if isinstance(outcome, InputError) else InputError(f"{recordings[0].id}: {outcome}.")
            for line in [*_findings(outcome), *filter(None, str(outcome["notes"]).split("; "))]:
                say(line)
            return
        paths = [Path(normpath(Path(str(recording.path)).absolute())) for recording in recordings]
        root = commonpath([path.parent for path in paths])
        names = unique_stems([path.relative_to(root) for path in paths])
        tasks = [(recording, out / name) for recording, name in zip(recordings, names, strict=True)]
        outcomes = list(engine.map(partial(self._export, simulated, None), tasks, label="Measuring videos"))
        if faults := [fault for outcome in outcomes if isinstance(outcome, InputError) for fault in outcome.faults]:
            raise InputError(*faults)
        rows = []
        for recording, name, outcome in zip(recordings, names, outcomes, strict=True):
            if isinstance(outcome, Exception):
                extraction.unusable[recording.id] = str(outcome)
            rows.append({"notes": str(outcome)} if isinstance(outcome, Exception) else {"folder": name} | outcome)
        known = extraction.cohort.recordings.reindex(columns=["subject", "label"]).dropna(axis=1, how="all")
        write_table(known.reset_index(names="path").join(pd.DataFrame(rows)), out / "features.csv")

    def _export(
        self, simulated: bool, jobs: int | None, task: tuple[Recording, Path]
    ) -> dict[str, float | str] | Exception:
        """`jobs` is None for one video among many, which shares the cores and the progress bar."""
        from vfml.reporting.page import write_report
        from vfml.reporting.style import styled
        from vfml.reporting.video import vibration_sections

        recording, out = task
        try:
            video, vibration = self.analyse(recording, jobs or 1, show_progress=jobs is not None)
        except (InputError, Unusable) as error:
            return error
        out.mkdir(parents=True, exist_ok=True)
        _write_measures(vibration, out, "classical" if self.segmenter is None else "unet")
        row: dict[str, float | str] = {**vibration.summary, "cycles": len(vibration.cycles)}
        with styled():
            lead = [*_findings(row), *(f"Note: {note}." for note in vibration.notes)]
            sections = vibration_sections(video, vibration)
            write_report(out / "report.html", f"Vibration in {video.path.name}", lead, sections, simulated=simulated)
        return row | {"notes": "; ".join(vibration.notes)}

    def _open(self, recording: Recording) -> tuple[Video, float]:
        assert recording.path is not None
        return Video.open(recording.path), capture_rate(recording.path, recording.fps, default=self.fps)

    def _weights(self) -> Path:
        require_extra("torch", "torch", "features.segmenter", "leave it out to use the classical path")
        from vfml.segmentation.segmenter import weights_file

        return weights_file(Path(str(self.segmenter)))

    def _segmenter(self, jobs: int) -> MaskSource | None:
        if self.segmenter is None:
            return None
        weights = self._weights()
        if self.segmenter_key not in (None, file_digest(weights)):
            raise InputError(f"{weights} has changed since this model was trained. Restore it, or run the study again.")
        from vfml.segmentation.segmenter import Segmenter

        return Segmenter.load(weights, jobs)


@dataclass(frozen=True, kw_only=True)
class KymogramImages(HsvFeatures):
    """The pixels of each video's kymogram image, for `model=kymogram_cnn`."""

    name: ClassVar[str] = "kymogram"

    def assemble(self, measured: Mapping[str, Measured], cohort: Cohort) -> Mapping[str, pd.DataFrame]:
        return {
            id_: pd.DataFrame([item.details["kymogram"]], dtype=np.float32).add_prefix("pixel_")
            for id_, item in measured.items()
        }

    def describe(self) -> str:
        return "Each video was represented by two cycles of three motion-compensated kymograms, as an image."


def _findings(row: Mapping[str, float | str]) -> list[str]:
    if not row["cycles"]:
        return ["The glottis was traced, but no whole cycle was found."]
    return [
        f"{row['cycles']} cycle(s) at {row['f0_hz']:.1f} Hz: open quotient {row['open_quotient']:.2f}, "
        f"gap index {row['gap_index']:.2f}, amplitude symmetry {row['amplitude_symmetry']:.2f}."
    ]


def _write_measures(vibration: Vibration, out: Path, path: str) -> None:
    trace, cycles = vibration.trace, vibration.cycles
    frame = np.arange(len(trace.area_px))
    spans_s = voiced_segments_s(trace.area_px, cycles, trace.fps)
    time_s = frame / trace.fps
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
    about = {"format_version": FORMAT_VERSION, "segmentation": path, "fps": trace.fps, "frames": len(frame)}
    ending = {"cycles": len(cycles), "voiced_segments": segments, "notes": vibration.notes}
    write_json(out / "summary.json", about | vibration.summary | ending)
    assert trace.kymograms is not None
    for name, image in zip(SECTION_NAMES, trace.kymograms.images, strict=True):
        write_image(out / f"kymogram_{name}.png", image[..., 0] if image.shape[-1] == 1 else image)
