"""Changing a signal's sample rate."""

import numpy as np
import soxr
from numpy.typing import NDArray


def resample(samples: NDArray[np.float32], from_hz: int, to_hz: int) -> NDArray[np.float32]:
    """The band is kept flat up to 91% of the lower Nyquist frequency."""
    return samples if from_hz == to_hz else soxr.resample(samples, from_hz, to_hz)
