"""One video's measures, from its traced edges."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from vfml.errors import Unusable
from vfml.signals.video import waveform
from vfml.signals.video.survey import Image
from vfml.signals.video.tracing import KYMOGRAM_POSITIONS, Trace, section_at
from vfml.signals.video.waveform import Cycles, Series

SECTION_NAMES = ("posterior", "mid_posterior", "middle", "mid_anterior", "anterior")
KYMOGRAM_IMAGE_SHAPE = (3, 32, 24)
"""Cross-sections, time (two cycles) and width of the image that a CNN classifies."""
_ENOUGH_FRAMES_PER_CYCLE = 8


@dataclass(frozen=True)
class Vibration:
    """A traced video with its cycles, each cycle's measures, their summary, and why any is missing."""

    trace: Trace
    cycles: Cycles
    per_cycle: dict[str, Series]
    summary: dict[str, float]
    notes: tuple[str, ...]


def measure_vibration(trace: Trace) -> Vibration:
    """Raises `Unusable` if nothing vibrates. A clip too short for one whole cycle gives NaN and a note."""
    area, fps = trace.area_px, trace.fps
    cycles = waveform.find_cycles(area, fps)
    brief = len(area) < 2 * fps / waveform.LOWEST_F0_HZ
    moved = trace.kymograms is not None and np.nanmin(area) < 0.8 * np.nanmax(area)
    if not len(cycles) and not (brief and moved):
        raise Unusable(
            "no vibration was found. The video must show the vocal folds in phonation; check the capture rate too"
        )
    left, right = trace.side_area_px.T
    per_cycle = waveform.cycle_measures(area, cycles, fps) | waveform.symmetry_measures(left, right, cycles)
    length_px = trace.length_px[np.ceil(cycles.start).astype(int)]
    for name, position in zip(SECTION_NAMES, KYMOGRAM_POSITIONS, strict=True):
        left, right = trace.edges_px[:, :, section_at(position)].astype(float).T
        least, most = cycles.ranges(left + right)
        is_open = (left + right > 0).astype(float)
        section = {
            "open_quotient": cycles.mean(is_open),
            "amplitude_percent": 100 * (most - least) / length_px,
            "gap_percent": 100 * least / length_px,
            **waveform.symmetry_measures(left, right, cycles),
        }
        per_cycle |= {f"{name}_{measure}": values for measure, values in section.items()}
    # Medians, so that the weak cycles of an onset do not colour the steady vibration.
    summary = {name: _median(values) for name, values in per_cycle.items()}
    steady = per_cycle["area_range_px"] >= 0.7 * summary["area_range_px"]
    core = Cycles(cycles.start[steady], cycles.stop[steady], (cycles.segment + np.cumsum(~steady))[steady])
    summary |= {
        "f0_hz": fps / core.period.mean() if len(core) else np.nan,
        "jitter_percent": waveform.perturbation_percent(core.period, core),
        "shimmer_percent": waveform.perturbation_percent(per_cycle["area_range_px"][steady], core),
        "glottal_length_px": _median(length_px),
    }
    return Vibration(trace, cycles, per_cycle, summary, _notes(summary, len(cycles), fps))


def _median(values: Series) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if 2 * len(known) > len(values) else np.nan


def _notes(summary: dict[str, float], cycles: int, fps: float) -> tuple[str, ...]:
    if not cycles:
        return ("no measures: the clip is too short, or its outlines too noisy, to show a whole cycle",)
    notes = []
    if np.isnan(summary["jitter_percent"]):
        notes.append("no jitter or shimmer: they need four steady cycles in a row")
    if any(np.isnan(value) for name, value in summary.items() if "symmetry" in name):
        notes.append("some symmetry measures are missing: a fold hardly moves there")
    if fps / summary["f0_hz"] < _ENOUGH_FRAMES_PER_CYCLE:
        notes.append("under 8 frames a cycle: quotients, rates, jitter and shimmer are coarse")
    return tuple(notes)


def kymogram_image(vibration: Vibration) -> Image | None:
    """Two cycles of the three central kymograms, with pitch, size and exposure taken out."""
    kymograms, cycles = vibration.trace.kymograms, vibration.cycles
    if kymograms is None or not len(cycles):
        return None
    middle = np.abs(cycles.stop - kymograms.start - kymograms.images.shape[1] / 2).argmin()
    _, rows, columns = KYMOGRAM_IMAGE_SHAPE
    step_x = 0.4 * vibration.summary["glottal_length_px"] / kymograms.step_px / columns
    warp = np.array(
        [
            [step_x, 0, (kymograms.images.shape[2] - 1 - step_x * (columns - 1)) / 2],
            [0, 2 * cycles.period[middle] / rows, cycles.start[middle] - kymograms.start],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = np.array(
        [
            cv2.warpAffine(red.astype(np.float32), warp, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
            for red in kymograms.images[1:4, ..., 0]
        ]
    )
    return np.asarray(np.clip(image * 200 / max(np.percentile(image, 80), 1), 0, 255), dtype=np.uint8)
