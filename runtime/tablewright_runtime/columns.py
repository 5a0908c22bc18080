"""Frames and arrays of any library, as columns of numbers or of text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import narwhals as nw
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
        self._frame: nw.DataFrame[Any] | None = None
        if nw.dependencies.is_pandas_dataframe(data) and list(data.columns) == list(range(data.shape[1])):
            self._arrays: Any = [data[position] for position in range(data.shape[1])]
            self.names, (self.n_rows, self.n_columns) = None, data.shape
        elif isinstance(data, Mapping):
            self._arrays = [np.atleast_1d(_as_array(values)) for values in data.values()]
            lengths = {len(values) for values in self._arrays}
            if len(lengths) != 1:
                raise TablewrightError("The columns differ in length. Give each the same number of values.")
            self.names, self.n_rows, self.n_columns = list(map(str, data)), lengths.pop(), len(data)
        elif (frame := _as_frame(data)) is not None:
            self._frame, self._keys = frame, frame.columns
            self.names, (self.n_rows, self.n_columns) = list(map(str, self._keys)), frame.shape
        else:
            matrix = _as_matrix(data)
            self._arrays = matrix.T
            self.names, (self.n_rows, self.n_columns) = None, matrix.shape

    def __getitem__(self, position: int) -> Column:
        name = self.names[position] if self.names else f"column {position}"
        if self._frame is None:
            return column_of(self._arrays[position], name)
        return _from_series(self._frame.get_column(self._keys[position]), name)


def column_of(values: Any, name: str) -> Column:
    """One series, array or list. Booleans and numeric categories become numbers."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series, name)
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


def _as_frame(data: Any) -> nw.DataFrame[Any] | None:
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        name, _ = Counter(getattr(data, "column_names", data.columns)).most_common(1)[0]
        raise TablewrightError(f"The data has two columns named {name!r}. Drop or rename one.") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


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


def _from_series(series: nw.Series[Any], name: str) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    if dtype.is_temporal() or dtype.is_nested():
        raise _unsupported(name, dtype)
    if series.implementation.is_pandas():
        native = series.to_native()
        if dtype == nw.Categorical or dtype == nw.Enum:
            return _from_dictionary(native.cat.categories.tolist(), native.array.codes, name)
        try:
            codes, uniques = native.factorize()
        except TypeError:
            raise _unsupported(name, "lists or other containers") from None
        return _from_dictionary(uniques.tolist(), codes, name)
    encoded = series.to_arrow().dictionary_encode()
    return _from_dictionary(encoded.dictionary.to_pylist(), encoded.indices.cast("int32").fill_null(-1), name)


def _from_dictionary(uniques: list[Any], codes: Any, name: str) -> Column:
    distinct = _from_objects([*uniques, None], name)
    if isinstance(distinct, TextColumn):
        same_codes = len(distinct.labels) == len(uniques)
        return TextColumn(distinct.labels, np.asarray(codes) if same_codes else distinct.codes[codes])
    return distinct.take(np.asarray(codes))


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
