"""One look for every figure: readable in print, and by colour-blind readers."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette. Series also differ in marker or dash, so that grey print keeps them apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")
GREY = "#6b6b6b"

SETTINGS: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "vfml",
    "text.parse_math": False,  # a $ in a user's label is text
}


def new_figure(
    width_in: float = 4.4, height_in: float = 3.4, rows: int = 1, columns: int = 1, **grid: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, outside pyplot. Draw on it within ``styled()``, as a report's sections do."""
    figure = Figure((width_in, height_in), layout="constrained")
    return figure, figure.subplots(rows, columns, **grid)


def styled() -> Any:
    """A context in which matplotlib uses this look, and after which the user's own settings return."""
    return matplotlib.rc_context(SETTINGS)


def shorten(text: str, most: int = 24) -> str:
    """A user's label, cut so that it cannot squeeze the axes away."""
    return text if len(text) <= most else text[: most - 1] + "\u2026"
