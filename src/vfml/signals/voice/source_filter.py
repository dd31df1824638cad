"""What inverse filtering reveals: the shape of the glottal pulses, and the formants."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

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
_HARMONICS = 11
_ENVELOPE_BINS = 128
_RADIUS = 0.94
_LOWEST_FORMANT_HZ = 220.0


def pulse_shape(source: GlottalSource, cycles: Cycles) -> dict[str, float]:
    """Each cycle's quotients (Airas 2008), and the spread of its harmonics' phases (Degottex and Erro 2014)."""
    pulses = glottal_pulses(source, cycles, _POINTS)
    keep = np.isfinite(pulses[:, 0])
    # One cycle per column: NumPy reduces short rows slowly.
    derivative = pulses[keep].T.copy()
    flow = _running_sum() @ derivative
    flow -= flow.min(axis=0)
    height, closing = flow.max(axis=0) + 1e-20, 1e-20 - derivative.min(axis=0)
    flow /= height
    harmonics = (flow.T @ _harmonics()).view(np.complex64).T
    size = np.abs(harmonics) + 1e-10
    power = size * size
    shapes = np.zeros((len(_PULSE), len(keep)))
    shapes[:, keep] = (
        height / closing / _POINTS,
        (flow > 0.5).sum(axis=0, dtype=np.uint8) / _POINTS,
        (flow > 0.2).sum(axis=0, dtype=np.uint8) / _POINTS,
        2 * decibels(derivative.max(axis=0) / closing),
        flow.argmax(axis=0) / _POINTS,
        decibels(power[0] / power[1]),
        decibels(power[1:].sum(axis=0) / power[0]),
    )
    spread = np.full(_PHASES, np.nan)
    if len(height) >= LEAST_FRAMES:
        # A harmonic's phase, less those of the one below and of the first, does not depend on where a cycle starts.
        unit = harmonics[: _PHASES + 1] * (1 / size[: _PHASES + 1])
        spread = np.maximum(1 - np.abs((unit[:-1].conj() * unit[1:]) @ unit[0].conj()) / len(height), 0)
    names = numbered("phase#_spread", _PHASES + 1)[1:]
    return summarise(_PULSE, shapes.T, keep, "p50 step") | dict(zip(names, spread.tolist(), strict=True))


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
    measures: dict[str, float] = {}
    for number in (1, 2, 3):
        found = np.sort(frequency_hz[rank == number - 1])
        low, middle, high = (
            float(percentile(found, p)) if len(found) >= LEAST_FRAMES else np.nan for p in (25, 50, 75)
        )
        measures |= {f"f{number}_hz": middle, f"f{number}_iqr_hz": high - low}
    return measures


@cache
def _running_sum() -> NDArray[np.float32]:
    return np.tri(_POINTS, dtype=np.float32)


@cache
def _harmonics() -> NDArray[np.float32]:
    """The Fourier transform at the first harmonics, with real and imaginary parts side by side."""
    return np.fft.rfft(np.eye(_POINTS))[:, 1 : _HARMONICS + 1].astype(np.complex64, order="C").view(np.float32)


@cache
def _fourier(taps: int) -> NDArray[np.float64]:
    angles = np.pi * np.outer(np.arange(taps), np.arange(_ENVELOPE_BINS)) / _ENVELOPE_BINS
    # Inside the unit circle every peak is narrower, which parts close formants (McCandless 1974).
    return np.hstack((np.cos(angles), np.sin(angles))) / _RADIUS ** np.arange(taps)[:, None]
