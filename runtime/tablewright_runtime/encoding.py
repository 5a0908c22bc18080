"""A user's rows as the matrix of doubles that kernels and C read."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from operator import itemgetter
from struct import Struct
from struct import error as PackingError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Column, Columns, TextColumn, column_of
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import UNSEEN_CODE, Feature, TextFeature
from tablewright_runtime.jit import kernel
from tablewright_runtime.label_index import LabelIndex
from tablewright_runtime.notation import Notation
from tablewright_runtime.strided import ColumnArrays, Rows, is_readable
from tablewright_runtime.threads import run_in_chunks

_CHECKED_AT_ONCE, _CHECKED_RUN = 65_536, 64  # rows
_FEWEST_IN_PLACE = 4096  # fewer rows are quicker to copy into a matrix
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})


class Encoder:
    """Works out once what every batch of rows for these features needs."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._texts = {column: feature for column, feature in enumerate(features) if isinstance(feature, TextFeature)}
        self._codes = [(column, text.codes) for column, text in self._texts.items()]
        self._indexes: dict[int, LabelIndex] = {}
        self._names = names = [feature.name for feature in features]
        self._values_of = itemgetter(*names) if len(names) > 1 else lambda data: [data[name] for name in names]
        self._pack = Struct(f"{len(names)}d").pack

    def __call__(self, data: Any) -> Floats:
        """[N, F] in model order. Frames match by name and arrays by position; a float array holds labels as codes."""
        return np.asarray(self.for_scoring(data, 1, in_place=False), np.float64)

    def for_scoring(self, data: Any, n_jobs: int | None, in_place: bool = True) -> Rows:
        """The same rows, with a large batch's numbers left where they are."""
        features = self._features
        if type(data) is dict and (row := self.plain_row(data)) is not None:
            return np.frombuffer(bytearray(row)).reshape(1, -1)
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "fiub":
            _check_width(len(features), data.shape[1])
            is_masked = isinstance(data, np.ma.MaskedArray)
            matrix = np.asarray(np.ma.filled(data.astype(np.float64), np.nan) if is_masked else data)
            if self._texts:
                self._check_codes(matrix, n_jobs)
            return matrix
        columns = Columns(data)
        positions = range(len(features)) if columns.names == self._names else _positions(features, columns)
        if not self._texts and (numbers := columns.plain_numbers()) is not None:
            return numbers[:, list(positions)]
        if in_place and columns.n_rows >= _FEWEST_IN_PLACE:
            return ColumnArrays([self._readable(target, columns, at) for target, at in enumerate(positions)])
        by_column = np.empty((len(features), columns.n_rows))
        for target, position in enumerate(positions):
            by_column[target] = self._column(target, columns, position)
        return by_column.T

    def _readable(self, target: int, columns: Columns, position: int) -> NDArray[Any]:
        narrow = None if target in self._texts else columns.narrow_floats(position)
        column = self._column(target, columns, position) if narrow is None else narrow
        return column if is_readable(column) else np.array(column, np.float64)

    def _column(self, target: int, columns: Columns, position: int) -> Floats:
        if target not in self._texts or (text := columns.arrow_text(position)) is None:
            return encode_column(self._features[target], columns[position])
        if target not in self._indexes:
            self._indexes[target] = LabelIndex(self._texts[target].codes)
        return self._indexes[target].find(text)

    def plain_row(self, data: dict[str, Any]) -> bytes | None:
        """One row as a service gets it from JSON, as doubles. Anything else is left to the general route."""
        try:
            row = self._values_of(data)
        except KeyError:
            return None
        if self._codes:
            row = list(row)
            for column, codes in self._codes:
                if type(value := row[column]) is str:
                    row[column] = codes.get(value, UNSEEN_CODE)
                elif value is not None and (type(value) is not float or value == value):
                    return None
        if not _PLAIN_NUMBERS.issuperset(map(type, row)):
            row = [np.nan if value is None else value for value in row]
            if not _PLAIN_NUMBERS.issuperset(map(type, row)):
                return None
        try:
            return self._pack(*row)
        except PackingError:  # an integer past the largest double
            return None

    @cached_property
    def _ambiguous(self) -> str | None:
        return next((feature.name for feature in self._texts.values() if feature.numbered_labels), None)

    @cached_property
    def _last_codes(self) -> Floats:
        """For each number in a run of rows, the highest code of its feature, or NaN if that has none."""
        last = [len(self._texts[c].labels) - 1 if c in self._texts else np.nan for c in range(len(self._features))]
        return np.tile(np.array(last, np.float64), _CHECKED_RUN)

    def _check_codes(self, matrix: NDArray[Any], n_jobs: int | None) -> None:
        if self._ambiguous is not None:
            raise TablewrightError(
                f"The labels of {self._ambiguous!r} look like numbers, so a numeric array could hold labels or "
                "codes. Pass a data frame, or an object array with the labels as text."
            )

        def check(chunk: slice) -> None:
            rows, last = matrix[chunk], self._last_codes
            if rows.flags.c_contiguous and not _has_wrong_code(_as_run(rows), last):
                return
            for column, text in self._texts.items():
                if _has_wrong_code(codes := _as_run(rows[:, column]), last[column :: len(self._features)].copy()):
                    row = chunk.start + np.argmax(~np.isin(codes, range(-1, len(text.labels))) & ~np.isnan(codes))
                    raise TablewrightError(
                        f"{text.name!r} is text, and {float(matrix[row, column])} in row {row} is not one of its "
                        "codes. Pass a data frame with the labels, or the result of model.encode."
                    )

        run_in_chunks(check, len(matrix), _CHECKED_AT_ONCE, n_jobs)


def encode(features: Sequence[Feature], data: Any) -> Floats:
    """For a single batch. A model keeps its `Encoder`."""
    return Encoder(features)(data)


def encode_column(feature: Feature, column: Column) -> Floats:
    if not isinstance(feature, TextFeature):
        return _numbers(column, feature.name, feature.notation)
    if not isinstance(column, TextColumn):
        column = _as_labels(feature, column)
    codes = map(feature.codes.get, column.labels, repeat(UNSEEN_CODE))
    return np.array([*codes, np.nan]).take(column.codes)


def per_row_amounts(values: Any, n_rows: int, name: str) -> Floats:
    """Weights or exposures: one finite, non-negative number for each row, or a single one for all."""
    amounts = _numbers(column_of(np.full(n_rows, values) if np.isscalar(values) else values, name), name)
    if len(amounts) != n_rows:
        raise TablewrightError(f"{name} has {len(amounts)} values for {n_rows} rows. Give one for each row.")
    if len(bad := np.flatnonzero(~(np.isfinite(amounts) & (amounts >= 0)))):
        raise TablewrightError(
            f"{name} is {amounts[bad[0]]} in row {bad[0]}. It must be finite and not negative: fix or drop the row."
        )
    return amounts


def _positions(features: Sequence[Feature], columns: Columns) -> list[int]:
    if (names := columns.names_for([feature.name for feature in features])) is None:
        _check_width(len(features), columns.n_columns)
        return list(range(len(features)))
    position_of = {name: position for position, name in enumerate(names)}
    if absent := [feature.name for feature in features if feature.name not in position_of]:
        spare = [name for name in names if all(name != feature.name for feature in features)]
        hint = f" {suggest(absent[0], spare)}" if spare else ""
        raise TablewrightError(f"The data has no column {listed(absent)}. Add or rename it.{hint}")
    return [position_of[feature.name] for feature in features]


def _check_width(n_features: int, n_columns: int) -> None:
    if n_columns != n_features:
        raise TablewrightError(
            f"The array has {n_columns} columns, but the model has {n_features} features. "
            "Pass them in the order of model.feature_names, or pass a data frame."
        )


def _as_run(numbers: NDArray[Any]) -> NDArray[Any]:
    run = np.ravel(numbers if is_readable(numbers) else numbers.astype(np.float64))
    run.flags.writeable = False  # fewer types of array, so fewer compilations
    return run


@kernel
def _has_wrong_code(numbers: NDArray[Any], last_codes: Floats) -> bool:
    """`last_codes` repeats along the numbers. There is no branch, so that the loop is vectorised."""
    wrong = 0
    for start in range(0, len(numbers), len(last_codes)):
        run = numbers[start : start + len(last_codes)]
        for place in range(len(run)):
            code, last = run[place], last_codes[place]
            wrong |= (code > last) | ((last == last) & ((code < UNSEEN_CODE) | (code > np.floor(code))))
    return wrong != 0


def _numbers(column: Column, name: str, notation: Notation | None = None) -> Floats:
    if not isinstance(column, TextColumn):
        return column
    numbers = np.full(len(column.labels) + 1, np.nan)
    for code in np.unique(column.codes[column.codes >= 0]):
        label = column.labels[code]
        try:
            numbers[code] = notation.number(label) if notation else float(label.strip() or "nan")
        except ValueError:
            row = np.argmax(column.codes == code)
            raise TablewrightError(
                f"{name!r} is numeric, but row {row} holds {label!r}. Correct it, or leave it empty for missing."
            ) from None
    return numbers.take(column.codes)


def _as_labels(feature: TextFeature, numbers: Floats) -> TextColumn:
    """A text column that the user's own reader took for numbers, so that '007' arrives as 7."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = []
    for number in distinct[~np.isnan(distinct)].tolist():
        matches = feature.labels_by_value.get(number, [])
        if len(matches) > 1 or not (matches or feature.numbered_labels):
            raise TablewrightError(
                f"{feature.name!r} is text, but the data holds the number {number:g}. Pass the labels as "
                f"text, such as {listed(matches or feature.labels, 3)}."
            )
        labels.append(matches[0] if matches else repr(number))
    return TextColumn(labels, np.where(np.isnan(numbers), -1, codes))
