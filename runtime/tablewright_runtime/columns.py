"""Frames and arrays of any library, as columns of numbers or of text."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import partial
from numbers import Real
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.label_index import ArrowText, arrow_text

# Below these sizes, the fixed cost of a library call outweighs its speed.
_FEW_TEXTS = 128
_FEW_CELLS = 50_000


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
        self._data = data = _rows_as_columns(data)
        self._fetch: Callable[[int], Any]
        keys: list[Any] | None
        # The common libraries are read directly: on small batches, a wrapper would cost more than the scoring.
        self._is_pandas = _is(data, "pandas", "DataFrame")
        if self._is_pandas:
            keys, shape = _pandas_list(data.columns), data.shape
            self._fetch = partial(_pandas_series, data, keys)
            keys = None if keys == list(range(len(keys))) else keys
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
        if self._is_pandas:  # making a series costs as much as scoring fifty rows
            return _from_pandas(self._data._get_column_array(position), self._name(position))
        return column_of(self._fetch(position), self._name(position))

    def narrow_floats(self, position: int) -> NDArray[np.float32] | None:
        """The column as it is stored, if that is as float32."""
        values = self._fetch(position)
        kind = values.dtype if hasattr(values, "dtype") else values.type
        array = np.asarray(values) if str(kind) in ("float32", "Float32", "float") else None
        return array if array is not None and array.dtype == np.float32 and array.ndim == 1 else None

    def arrow_text(self, position: int) -> ArrowText | None:
        """The column as it is stored, if that is as Arrow text."""
        if not self._is_pandas:
            values = self._fetch(position)
            if _is(values, "polars", "Series") and values.dtype == sys.modules["polars"].String:
                import pyarrow

                return arrow_text(pyarrow.chunked_array(values))
            return arrow_text(values) if _is(values, "pyarrow", "ChunkedArray") else None
        values, positions = self._data._get_column_array(position), None
        if _is(values, "pandas", "Categorical"):
            values, positions = values.categories.array, values.codes
        on_arrow = _is(values, "pandas.arrays", "ArrowExtensionArray")
        return arrow_text(values.__arrow_array__(), positions) if on_arrow else None

    def as_given(self, name: str) -> Any:
        """A named column in its library's own type, which may be one that no model reads, such as dates."""
        return self._fetch((self.names or []).index(name))

    def names_for(self, wanted: Sequence[str]) -> list[str] | None:
        """The names by which these features are to be found, or None if they go by position."""
        if self.numbered and not set(numbers := list(map(str, range(self.n_columns)))).isdisjoint(wanted):
            return numbers
        return self.names

    @property
    def numbered(self) -> bool:
        """Whether this is a frame with the columns 0, 1, 2 and so on, which may be names or only positions."""
        return self.names is None and self._is_pandas

    def is_declared_categorical(self, position: int) -> bool:
        values = self._fetch(position)
        kind = values.dtype if hasattr(values, "dtype") else values.type
        return str(kind).lower().startswith(("categor", "enum", "dictionary"))

    def metadata(self, position: int) -> Mapping[bytes, bytes]:
        """What an Arrow table says about this column."""
        is_arrow = _is(self._data, "pyarrow", "Table") or _is(self._data, "pyarrow", "RecordBatch")
        return (is_arrow and self._data.field(position).metadata) or {}

    def plain_numbers(self) -> Floats | None:
        """All of a small pandas frame of numbers at once, which a wide one gains by."""
        if self.n_rows * self.n_columns > _FEW_CELLS or not self._is_pandas:
            return None
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in self._data.dtypes.values)
        return self._data.to_numpy(np.float64) if is_plain else None

    def _name(self, position: int) -> str:
        return self.names[position] if self.names else f"column {position}"


def column_of(values: Any, name: str) -> Column:
    """One series, array or list. Booleans and numeric categories become numbers."""
    if type(values) is np.ndarray:
        return _from_array(values, name)
    if _is(values, "pandas", "Series"):
        return _from_pandas(values.values, name)
    if _is(values, "polars", "Series"):
        return _from_polars(values, name)
    if _is(values, "pyarrow", "ChunkedArray") or _is(values, "pyarrow", "Array"):
        return _from_arrow(values, name)
    return _from_array(_as_array(values), name)


def _from_array(array: NDArray[Any], name: str) -> Column:
    if array.ndim != 1:
        raise TablewrightError(f"{name!r} has shape {array.shape}. Pass one value per row.")
    if array.dtype.kind in "fiub":
        return np.asarray(array, np.float64)
    if array.dtype.kind in "OUT":
        return _from_objects(array.tolist(), name)
    raise _unsupported(name, array.dtype)


def _rows_as_columns(data: Any) -> Any:
    """Rows that name their values become a dict of columns. A name that a row lacks is missing there."""
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else data
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if _is(data, "pandas", "Series") and data.index.inferred_type == "string" and data.index.is_unique:
        return {name: [value] for name, value in data.items()}
    return data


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


def _pandas_series(frame: Any, keys: list[Any], position: int) -> Any:
    # By name is the faster, but pandas reads other kinds of key in ways of its own.
    return frame[keys[position]] if type(keys[position]) is str else frame.iloc[:, position]


def _pandas_list(index: Any) -> list[Any]:
    on_arrow = getattr(index.dtype, "storage", None) == "pyarrow"  # whose own tolist is slow
    items: list[Any] = index.array.__arrow_array__().to_pylist() if on_arrow else index.tolist()
    return items


def _from_pandas(values: Any, name: str) -> Column:
    """From the array behind a series."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return _from_array(values, name)
    if _is(values, "pandas", "Categorical"):
        return _from_dictionary(_pandas_list(values.categories), values.codes, name)
    if _is(values, "pandas.arrays", "IntervalArray"):
        return _from_pandas(sys.modules["pandas"].Categorical(values), name)
    if hasattr(values, "__arrow_array__"):
        return _from_arrow(values.__arrow_array__(), name)
    if values.dtype != object:
        return _from_array(np.asarray(values), name)
    try:
        codes, uniques = sys.modules["pandas"].factorize(values)
    except TypeError:
        raise _unsupported(name, "lists or other containers") from None
    return _from_dictionary(uniques.tolist(), codes, name)


def _from_polars(series: Any, name: str) -> Column:
    kind, polars = type(series.dtype), sys.modules["polars"]
    if kind.is_float() or kind.is_integer():
        return np.asarray(series.to_numpy(), np.float64)
    if len(series) <= _FEW_TEXTS and issubclass(kind, polars.String):
        return _from_objects(series.to_list(), name)
    return _from_arrow(series.to_arrow(), name)


def _from_arrow(values: Any, name: str) -> Column:
    import pyarrow

    kind, types = values.type, pyarrow.types
    if types.is_floating(kind) or types.is_integer(kind):
        return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
    if len(values) <= _FEW_TEXTS and (types.is_large_string(kind) or types.is_string(kind)):
        return _from_objects(values.to_pylist(), name)
    if types.is_temporal(kind) or types.is_nested(kind) or isinstance(kind, pyarrow.BaseExtensionType):
        raise _unsupported(name, kind)
    encoded = values if types.is_dictionary(kind) else values.dictionary_encode()
    if isinstance(encoded, pyarrow.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    codes = encoded.indices.to_numpy(zero_copy_only=False)
    if codes.dtype.kind == "f":  # a null has become NaN
        codes = np.fmax(codes, -1).astype(np.int32)
    return _from_dictionary(encoded.dictionary.to_pylist(), codes, name)


def _from_dictionary(uniques: list[Any], codes: NDArray[np.integer[Any]], name: str) -> Column:
    if set(map(type, uniques)) == {str} and codes.dtype.kind == "i":
        return TextColumn(uniques, codes)
    distinct = _from_objects([*uniques, None], name)
    if isinstance(distinct, TextColumn):
        return TextColumn(distinct.labels, distinct.codes.take(codes))
    return distinct.take(codes)


def _from_objects(values: list[Any], name: str) -> Column:
    present, kinds = values, set(map(type, values))
    if not kinds <= {str, NoneType}:
        present = list(map(_plain, values))
        kinds = set(map(type, present))
        for kind in kinds:
            if not issubclass(kind, str | Real | Decimal | np.bool_ | None):
                raise _unsupported(name, kind.__name__)
    if str not in kinds and not any(issubclass(kind, str) for kind in kinds):
        try:
            return np.array([np.nan if value is None else float(value) for value in present], np.float64)
        except OverflowError:
            raise TablewrightError(f"{name!r} holds a number too large for a double. Correct it.") from None
    positions: dict[str, int] = {}
    codes = [-1 if value is None else positions.setdefault(str(value), len(positions)) for value in present]
    return TextColumn(list(positions), np.array(codes, np.int32))


def _plain(value: Any) -> Any:
    """None for any kind of missing value, and a label for a band of `pandas.cut`."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes):  # as pandas.read_sas gives text
        return value.decode(errors="backslashreplace")
    kind = type(value).__name__
    if kind in ("NAType", "NaTType") or (isinstance(value, Real) and value != value):
        return None
    return str(value) if kind in ("Interval", "UUID") else value


def _unsupported(name: str, dtype: object) -> TablewrightError:
    return TablewrightError(
        f"{name!r} holds {dtype}, which is neither numbers nor text. Convert it (a date to an age, say) or drop it."
    )
