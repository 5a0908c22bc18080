"""Encoded rows where their owner holds them, so that a batch is neither widened nor transposed to be scored."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Structs, struct, structs

_RUN = struct("address step narrow", np.int64)  # a feature's first number, the bytes to its next, and 1 for float32


class ColumnArrays:
    """Rows as one array of float32 or float64 for each feature. `np.asarray` gives their matrix."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice) -> "ColumnArrays":
        return ColumnArrays([array[rows] for array in self.arrays])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.array(self.arrays, np.float64).T


Rows: TypeAlias = NDArray[Any] | ColumnArrays  # a matrix may be of any type of number


class Strided(NamedTuple):
    """Valid for as long as the rows that it describes are alive."""

    origin: int  # is added to every address
    runs: Structs
    row_major: bool


def strided(rows: Rows) -> Strided:
    if isinstance(rows, ColumnArrays):
        runs = [(array.ctypes.data, array.strides[0], array.itemsize == 4) for array in rows.arrays]
        return Strided(0, structs(runs, _RUN), False)
    runs_of_matrix = _runs_of_matrix(rows.shape[1], rows.strides, rows.itemsize)
    return Strided(rows.ctypes.data, runs_of_matrix, rows.strides[1] == rows.itemsize)


def is_readable(array: NDArray[Any]) -> bool:
    """Whether the kernels can read it in place."""
    return array.dtype in (np.float64, np.float32) and array.flags.aligned


@lru_cache(maxsize=64)
def _runs_of_matrix(n_columns: int, strides: tuple[int, int], itemsize: int) -> Structs:
    return structs([(column * strides[1], strides[0], itemsize == 4) for column in range(n_columns)], _RUN)
