"""The names of array types, and the helpers that more than one kind of signal needs."""

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Floats = NDArray[np.floating]
"""Of either precision."""
Image = NDArray[np.uint8]
"""(height, width) grey, or (height, width, 3) colour."""
