"""The names of array types, and the helpers that more than one kind of signal needs."""

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Floats = NDArray[np.floating]
"""Of either precision."""
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]
Image = NDArray[np.uint8]
"""(height, width) grey, or (height, width, 3) colour."""


def runs(mask: Bools) -> Indices:
    """The start and the end (exclusive) of each stretch of True, with shape (stretches, 2)."""
    padded = np.concatenate(([False], mask, [False]))
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
