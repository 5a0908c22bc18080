"""Names for the array types in use."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.uint32]  # unsigned, so that kernels need no test for a negative index
Structs = NDArray[np.void]  # an array whose entries have named fields, in a kernel and in the C alike


def struct(fields: str, kind: type = np.uint32) -> np.dtype[np.void]:
    """An entry with these fields, which are separated by spaces."""
    return np.dtype([(name, kind) for name in fields.split()], align=True)


def structs(rows: Sequence[Any] | NDArray[Any], entry: np.dtype[np.void]) -> Structs:
    """From a row of values for each entry, in the order of its fields."""
    return np.ascontiguousarray(rows, entry[0]).ravel().view(entry)


def aligned(values: NDArray[Any]) -> NDArray[Any]:
    """A copy that begins on a cache line, so that no vector of it lies across two."""
    room = np.empty(values.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy
