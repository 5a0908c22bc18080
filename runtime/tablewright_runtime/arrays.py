"""Names for the array types in use."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.uint32]  # unsigned, so that kernels need no test for a negative index
