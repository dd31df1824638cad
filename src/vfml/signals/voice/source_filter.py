"""What inverse filtering reveals: the shape of the glottal pulses, and the formants."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft

from vfml.signals.voice.cycles import Cycles
from vfml.signals.voice.glottal import GlottalSource, glottal_pulses
from vfml.signals.voice.pitch import Pitch
from vfml.signals.voice.summaries import LEAST_FRAMES, decibels, numbered, percentile, summarise

_POINTS = 64
_PULSE = (
    *("naq{}", "open_quotient50{}", "open_quotient20{}", "opening_to_closing{}_db", "flow_peak_phase{}"),
    *("flow_h1_h2{}_db", "flow_richness{}_db"),
)
_PHASES = 8
_ENVELOPE_BINS = 256
_LOWEST_FORMANT_HZ = 220.0


def pulse_shape(source: GlottalSource, cycles: Cycles) -> dict[str, float]:
    """Each cycle's quotients (Airas 2008), and the spread of its harmonics' phases (Degottex and Erro 2014)."""
    pulses = glottal_pulses(source, cycles, _POINTS)
    keep = pulses.min(axis=1) < 0
    pulses = pulses[keep]
    flow = pulses.cumsum(axis=1)
    flow -= flow.min(axis=1, keepdims=True)
    height, closing = flow.max(axis=1), -pulses.min(axis=1)
    harmonics = rfft(flow / height[:, None])[:, 1:12]
    size = np.abs(harmonics) + 1e-10
    power = size * size
    shapes = np.zeros((len(keep), len(_PULSE)), dtype=np.float32)
    shapes[keep] = np.column_stack(
        (
            height / closing / _POINTS,
            np.count_nonzero(flow > 0.5 * height[:, None], axis=1) / _POINTS,
            np.count_nonzero(flow > 0.2 * height[:, None], axis=1) / _POINTS,
            2 * decibels(pulses.max(axis=1) / closing),
            flow.argmax(axis=1) / _POINTS,
            decibels(power[:, 0] / power[:, 1]),
            decibels(power[:, 1:].sum(axis=1) / power[:, 0]),
        )
    )
    spread = np.full(_PHASES, np.nan)
    if len(pulses) >= LEAST_FRAMES:
        # A harmonic's phase, less those of the one below and of the first, does not depend on where a cycle starts.
        unit = harmonics / size
        distortion = unit[:, 1 : _PHASES + 1] * (unit[:, :_PHASES] * unit[:, :1]).conj()
        spread = (1 - np.abs(distortion.mean(axis=0))).clip(0)
    names = numbered("phase#_spread", _PHASES + 1)[1:]
    return summarise(_PULSE, shapes, keep, "p50 step") | dict(zip(names, spread.tolist(), strict=True))


def formants(source: GlottalSource, pitch: Pitch) -> dict[str, float]:
    """The first three peaks of the vocal tract's response in voiced frames: their median and interquartile range."""
    tract = source.tract[pitch.voiced[pitch.frame_at(np.arange(len(source.tract)) * source.hop_s)]]
    # The inverse filter dips where the tract peaks.
    dips = np.square(tract @ _fourier(tract.shape[1])).reshape(len(tract), 2, _ENVELOPE_BINS).sum(axis=1)
    bin_hz = source.rate_hz / 2 / _ENVELOPE_BINS
    first = round(_LOWEST_FORMANT_HZ / bin_hz)
    before, here, after = dips[:, first - 1 : -2], dips[:, first:-1], dips[:, first + 1 :]
    at = frame, position = np.nonzero((here < before) & (here <= after))
    shift = 0.5 * (before[at] - after[at]) / (before[at] - 2 * here[at] + after[at])
    frequency_hz = (first + position + shift) * bin_hz
    rank = np.arange(len(frame)) - np.searchsorted(frame, frame)
    measures = {}
    for number in (1, 2, 3):
        found = np.sort(frequency_hz[rank == number - 1])
        low, middle, high = (
            float(percentile(found, p)) if len(found) >= LEAST_FRAMES else np.nan for p in (25, 50, 75)
        )
        measures |= {f"f{number}_hz": middle, f"f{number}_iqr_hz": high - low}
    return measures


@cache
def _fourier(taps: int) -> NDArray[np.float64]:
    angles = np.pi * np.outer(np.arange(taps), np.arange(_ENVELOPE_BINS)) / _ENVELOPE_BINS
    return np.hstack((np.cos(angles), np.sin(angles)))
