"""Voice use in time: stretches of voicing, silence and phrases, and how much rest follows voicing."""

import numpy as np
from numpy.typing import NDArray

from vfml.signals.ambulatory.source import FRAME_S
from vfml.signals.arrays import runs

# Half-decade bins, as in Titze, Hunter and Švec (2007). The first holds single frames; the last is open.
EDGES_S = np.append(10 ** np.arange(-1.5, 3.6, 0.5), np.inf)
PHRASE_GAP_S = 0.5
KINDS = ("voiced", "silent", "phrase")


def segments(
    voiced: NDArray[np.bool_], monitored: NDArray[np.bool_] | None = None, *, phrase_gap_s: float = PHRASE_GAP_S
) -> dict[str, NDArray[np.float64]]:
    """Durations in seconds of the ``voiced``, ``silent`` and ``phrase`` segments, and of each ``before_silent`` one.

    A silence counts only between two voiced segments with no pause of the recorder in it: the true length of any other
    is unknown. A phrase joins voiced segments across silences shorter than ``phrase_gap_s``.

    >>> found = segments(np.array([1, 1, 0, 1] + [0] * 20 + [1], bool))
    >>> found["silent"].tolist(), found["phrase"].tolist()
    ([0.05, 1.0], [0.2, 0.05])
    """
    starts, stops = runs(voiced).T
    gaps = starts[1:] - stops[:-1]
    pauses = np.empty(0, int) if monitored is None else runs(~monitored)[:, 0]
    whole = np.searchsorted(pauses, stops[:-1]) == np.searchsorted(pauses, starts[1:])
    breaks = np.flatnonzero(~whole | (gaps >= round(phrase_gap_s / FRAME_S, 6)))
    phrases = np.append(stops[breaks], stops[-1:]) - np.append(starts[:1], starts[breaks + 1])
    lengths = stops - starts
    frames = {"voiced": lengths, "silent": gaps[whole], "phrase": phrases, "before_silent": lengths[:-1][whole]}
    return {kind: counts * FRAME_S for kind, counts in frames.items()}


def segment_histograms(found: dict[str, NDArray[np.float64]]) -> dict[str, NDArray[np.float64]]:
    """Over `EDGES_S`: how many segments of each kind fall in a bin, and the seconds that they add up to.

    ``voicing_then_rest`` counts voiced segments (rows) by the silence that follows (columns). All add across files.
    """
    n = len(EDGES_S) - 1
    bins = {kind: np.searchsorted(EDGES_S, durations + FRAME_S / 100) - 1 for kind, durations in found.items()}
    histograms = {f"{kind}_count": np.bincount(bins[kind], minlength=n) for kind in KINDS}
    histograms |= {f"{kind}_total_s": np.bincount(bins[kind], found[kind], n) for kind in KINDS}
    pairs = np.bincount(n * bins["before_silent"] + bins["silent"], minlength=n * n).reshape(n, n)
    return {name: values.astype(float) for name, values in (histograms | {"voicing_then_rest": pairs}).items()}
