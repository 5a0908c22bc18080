"""Frames and arrays of any library, as columns of numbers or of text."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError


@dataclass(frozen=True, eq=False)
class TextColumn:
    labels: list[str]  # in any order; some may be unused
    codes: NDArray[np.integer[Any]]  # positions in `labels`, or -1 for missing

    def __len__(self) -> int:
        return len(self.codes)


Column: TypeAlias = Floats | TextColumn


class Columns:
    """A user's table. Columns are converted on request, so those that a model ignores may hold anything."""

    names: list[str] | None  # None for an array, whose columns go by position
    n_rows: int
    n_columns: int

    def __init__(self, data: Any) -> None:
        self._fetch: Callable[[int], Any]
        keys: list[Any] | None
        # The common libraries are read directly: on small batches, a wrapper would cost more than the scoring.
        if _is(data, "pandas", "DataFrame"):
            keys, shape, series = data.columns.tolist(), data.shape, [own for _, own in data.items()]
            keys, self._fetch = None if keys == list(range(len(keys))) else keys, series.__getitem__
        elif _is(data, "polars", "DataFrame"):
            keys, shape, self._fetch = data.columns, data.shape, data.to_series
        elif isinstance(data, Mapping) and not hasattr(data, "toarray"):  # one kind of sparse matrix is a dict
            arrays = [np.atleast_1d(_as_array(values)) for values in data.values()]
            if len({len(values) for values in arrays}) != 1:
                raise TablewrightError("The columns differ in length. Give each the same number of values.")
            keys, shape, self._fetch = list(data), (len(arrays[0]), len(arrays)), arrays.__getitem__
        elif (table := _as_arrow(data)) is not None:
            keys, shape, self._fetch = table.column_names, table.shape, table.column
        else:
            matrix = _as_matrix(data)
            keys, shape, self._fetch = None, matrix.shape, matrix.T.__getitem__
        self.names, (self.n_rows, self.n_columns) = None if keys is None else list(map(str, keys)), shape
        if self.names and len(set(self.names)) < self.n_columns:
            ((name, _),) = Counter(self.names).most_common(1)
            raise TablewrightError(f"The data has two columns named {name!r}. Drop or rename one.")

    def __getitem__(self, position: int) -> Column:
        return column_of(self._fetch(position), self.names[position] if self.names else f"column {position}")


def column_of(values: Any, name: str) -> Column:
    """One series, array or list. Booleans and numeric categories become numbers."""
    if _is(values, "pandas", "Series"):
        return _from_pandas(values, name)
    if _is(values, "polars", "Series"):
        if values.dtype.is_float() or values.dtype.is_integer():
            return np.asarray(values.to_numpy(), np.float64)
        return _from_arrow(values.to_arrow(), name)
    if _is(values, "pyarrow", "ChunkedArray") or _is(values, "pyarrow", "Array"):
        return _from_arrow(values, name)
    array = _as_array(values)
    if array.ndim != 1:
        raise TablewrightError(f"{name!r} has shape {array.shape}. Pass one value per row.")
    if array.dtype.kind in "fiub":
        return np.asarray(array, np.float64)
    if array.dtype.kind in "OUT":
        return _from_objects(array.tolist(), name)
    raise _unsupported(name, array.dtype)


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.array(values.tolist(), dtype=object)
    # NumPy would turn the numbers and NaNs of a mixed list into text.
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)


def _is(value: Any, library: str, kind: str) -> bool:
    """A test of type that imports nothing."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _as_arrow(data: Any) -> Any:
    """Any other kind of data frame as an Arrow table, or None."""
    if _is(data, "pyarrow", "Table") or _is(data, "pyarrow", "RecordBatch"):
        return data
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return frame.to_arrow() if isinstance(frame, narwhals.DataFrame) else None


def _as_matrix(data: Any) -> NDArray[Any]:
    if hasattr(data, "toarray"):
        raise TablewrightError(
            "A sparse matrix is ambiguous: libraries read an absent entry as zero or as missing. "
            "Pass a dense array, with NaN for missing."
        )
    matrix = _as_array(data)
    if matrix.ndim != 2:
        raise TablewrightError(
            f"Expected a data frame or a 2-D array of rows, but got {type(data).__name__} of shape "
            f"{matrix.shape}. Reshape your data: one row is [[x0, x1, ...]]."
        )
    return matrix


def _from_pandas(series: Any, name: str) -> Column:
    values = series.values
    if _is(values, "pandas", "Categorical"):
        return _from_dictionary(values.categories.tolist(), values.codes, name)
    if hasattr(values, "__arrow_array__"):
        return _from_arrow(values.__arrow_array__(), name)
    if series.dtype != object:
        return column_of(np.asarray(values), name)
    try:
        codes, uniques = sys.modules["pandas"].factorize(values)
    except TypeError:
        raise _unsupported(name, "lists or other containers") from None
    return _from_dictionary(uniques.tolist(), codes, name)


def _from_arrow(values: Any, name: str) -> Column:
    import pyarrow

    kind, types = values.type, pyarrow.types
    if types.is_floating(kind) or types.is_integer(kind):
        return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
    if types.is_temporal(kind) or types.is_nested(kind) or isinstance(kind, pyarrow.BaseExtensionType):
        raise _unsupported(name, kind)
    encoded = values if types.is_dictionary(kind) else values.dictionary_encode()
    if isinstance(encoded, pyarrow.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    codes = encoded.indices
    if codes.null_count:
        codes = codes.cast(pyarrow.int32()).fill_null(-1)
    return _from_dictionary(encoded.dictionary.to_pylist(), codes.to_numpy(), name)


def _from_dictionary(uniques: list[Any], codes: NDArray[np.integer[Any]], name: str) -> Column:
    if set(map(type, uniques)) == {str} and codes.dtype.kind == "i":
        return TextColumn(uniques, codes)
    distinct = _from_objects([*uniques, None], name)
    if isinstance(distinct, TextColumn):
        return TextColumn(distinct.labels, distinct.codes.take(codes))
    return distinct.take(codes)


def _from_objects(values: list[Any], name: str) -> Column:
    present = [None if _is_missing(value) else value for value in values]
    for kind in set(map(type, present)):
        if not issubclass(kind, str | Real | Decimal | np.bool_ | None):
            raise _unsupported(name, kind.__name__)
    if not any(isinstance(value, str) for value in present):
        return np.array([np.nan if value is None else float(value) for value in present], np.float64)
    positions: dict[str, int] = {}
    codes = [-1 if value is None else positions.setdefault(str(value), len(positions)) for value in present]
    return TextColumn(list(positions), np.array(codes, np.int32))


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value)


def _unsupported(name: str, dtype: object) -> TablewrightError:
    return TablewrightError(
        f"{name!r} holds {dtype}, which is neither numbers nor text. Convert it (a date to an age, say) or drop it."
    )
