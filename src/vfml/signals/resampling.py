"""Changing a signal's sample rate."""

import soxr

from vfml.signals.arrays import Float32s


def resample(samples: Float32s, from_hz: int, to_hz: int) -> Float32s:
    """A signal at another sample rate. The band is kept flat up to 91% of the lower Nyquist frequency."""
    return samples if from_hz == to_hz else soxr.resample(samples, from_hz, to_hz)
