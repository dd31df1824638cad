"""Figures of a sensor's calibrations and of glottal airflow (Mehta et al. 2015, Figures 6 and 7)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vfml.reporting.style import COLOURS, GREY, new_figure
from vfml.reporting.voice_use import HISTOGRAM_BINS, MEASURE_NAMES, fixed_figure
from vfml.signals.ambulatory.airflow import AIRFLOW_MEASURES, Airflow
from vfml.signals.ambulatory.airflow_fit import Comparison
from vfml.signals.ambulatory.calibration import SplFit
from vfml.signals.ambulatory.voice_use import MFDR_EDGES_DB, SPL_EDGES_DB, VoiceUse

_SOURCES: tuple[dict[str, Any], ...] = (
    {"color": "black", "label": "From oral airflow"},
    {"color": COLOURS[1], "label": "From the neck", "linestyle": "--"},
)


def calibration_figure(fit: SplFit) -> Figure:
    """The frames of an SPL calibration, and its line."""
    figure, axes = new_figure(4.2, 3.0)
    ends = np.array([fit.level_dbfs.min(), fit.level_dbfs.max()])
    axes.plot(fit.level_dbfs, fit.spl_db, ".", markersize=4, alpha=0.6)
    axes.plot(ends, fit.line.slope * ends + fit.line.offset_db, color="black", linewidth=1)
    axes.set(xlabel="Accelerometer level (dBFS)", ylabel="Microphone (dB SPL at 15 cm)")
    return figure


def comparison_figure(comparison: Comparison) -> Figure:
    """Figure 6, under a few cycles of the two flows."""
    figure, _ = fixed_figure(9.2, 6.4, 1, 1, (0.8, 5.0, 0.15, 0.35))
    top = figure.axes[0]
    for flow, style in zip(comparison.flows, _SOURCES, strict=True):
        top.plot(1000 * np.arange(len(flow)) / comparison.rate_hz, flow, linewidth=1.1, **style)
    top.set(xlabel="Time within the fitted vowel (ms)", ylabel="AC flow (mL/s)", xlim=(0, None))
    figure.legend(loc="upper center", ncols=2)
    grid = figure.subplots(3, 2, sharex=True, gridspec_kw={"left": 0.087, "right": 0.984, "bottom": 0.08, "top": 0.68})
    for axes, measure in zip(grid.ravel(), AIRFLOW_MEASURES, strict=True):
        for airflow, style in zip(comparison.measures, _SOURCES, strict=True):
            axes.plot(*_broken(airflow, measure), linewidth=1, **style)
        axes.set_ylabel(MEASURE_NAMES[measure])
    for axes in grid[-1]:
        axes.set_xlabel("Time (s)")
    return figure


def mfdr_figure(use: VoiceUse) -> tuple[Figure, float, float]:
    """Figure 7, with the correlation and the slope in dB/dB of SPL on MFDR."""
    figure, grid = fixed_figure(9.2, 2.8, 1, 3, (0.7, 0.5, 0.15, 0.15), wspace=0.3)
    linear, logarithmic, joint = grid[0]
    counts, products = use.tally("mfdr_by_spl"), use.tally("mfdr_spl_products")
    n_frames, mfdr = products[0, 0], use.distributions["mfdr_l_per_s2"]
    edges = np.linspace(0, mfdr.quantile(0.99), HISTOGRAM_BINS + 1)
    linear.stairs(100 * np.diff(mfdr.share_below(edges)), edges, fill=True)
    linear.set(xlabel=MEASURE_NAMES["mfdr_l_per_s2"], ylabel="Voiced frames (%)")
    logarithmic.stairs(100 * counts.sum(axis=1) / n_frames, MFDR_EDGES_DB, fill=True)
    logarithmic.set(xlabel="MFDR (dB re 1 L/s²)", ylabel="Voiced frames (%)")
    # Of MFDR in dB, then of SPL. The tiny variance keeps a constant from dividing by zero.
    means = products[0, 1:] / n_frames
    covariance = products[1:, 1:] / n_frames - np.outer(means, means) + 1e-12 * np.eye(2)
    slope = covariance[0, 1] / covariance[0, 0]
    joint.pcolormesh(MFDR_EDGES_DB, SPL_EDGES_DB, np.ma.masked_equal(counts.T, 0), cmap="Blues", rasterized=True)
    joint.axline((means[0], means[1]), slope=slope, color=GREY, linewidth=1)
    joint.set(xlabel="MFDR (dB re 1 L/s²)", ylabel=MEASURE_NAMES["spl_db"])
    return figure, float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])), float(slope)


def _broken(airflow: Airflow, measure: str) -> tuple[np.ndarray, np.ndarray]:
    """Times and values with a NaN in each gap, so that no line bridges a silence."""
    gaps, columns = np.flatnonzero(np.diff(airflow.steps) > 1) + 1, airflow.columns()
    return np.insert(columns["time_s"], gaps, np.nan), np.insert(columns[measure], gaps, np.nan)
