"""A user's rows as the matrix of doubles that kernels and C read."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.columns import Column, Columns, TextColumn, column_of
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import UNSEEN_CODE, Feature, TextFeature
from tablewright_runtime.jit import kernel
from tablewright_runtime.threads import run_in_chunks

_CHECKED_AT_ONCE = 131_072


def encode(features: Sequence[Feature], data: Any, n_jobs: int | None = 1) -> Floats:
    """[N, F] in model order. Frames match by name and arrays by position; a float array holds labels as codes."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiub":
        _check_width(len(features), data.shape[1])
        matrix = np.asarray(data, np.float64)
        if texts := {column: own for column, own in enumerate(features) if isinstance(own, TextFeature)}:
            _check_codes(texts, matrix, n_jobs)
        return matrix
    columns = Columns(data)
    rows = np.empty((columns.n_rows, len(features)), order="F")
    for target, source in enumerate(_positions(features, columns)):
        rows[:, target] = encode_column(features[target], columns[source])
    return rows


def encode_column(feature: Feature, column: Column) -> Floats:
    if not isinstance(feature, TextFeature):
        return _numbers(column, feature.name)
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
    if columns.names is None:
        _check_width(len(features), columns.n_columns)
        return list(range(len(features)))
    position_of = {name: position for position, name in enumerate(columns.names)}
    if absent := [feature.name for feature in features if feature.name not in position_of]:
        spare = [name for name in columns.names if all(name != feature.name for feature in features)]
        hint = f" {suggest(absent[0], spare)}" if spare else ""
        raise TablewrightError(f"The data has no column {listed(absent)}. Add or rename it.{hint}")
    return [position_of[feature.name] for feature in features]


def _check_width(n_features: int, n_columns: int) -> None:
    if n_columns != n_features:
        raise TablewrightError(
            f"The array has {n_columns} columns, but the model has {n_features} features. "
            "Pass them in the order of model.feature_names, or pass a data frame."
        )


def _check_codes(texts: dict[int, TextFeature], matrix: Floats, n_jobs: int | None) -> None:
    for feature in texts.values():
        if feature.numbered_labels:
            raise TablewrightError(
                f"The labels of {feature.name!r} look like numbers, so a numeric array could hold labels or "
                "codes. Pass a data frame, or an object array with the labels as text."
            )
    counts = np.array([(column, len(feature.labels)) for column, feature in texts.items()], np.int32)

    def check(chunk: slice) -> None:
        row, column = _first_wrong_code(matrix, chunk.start, chunk.stop, counts)
        if row >= 0:
            raise TablewrightError(
                f"{texts[column].name!r} is text, and {matrix[row, column]} in row {row} is not one of its codes. "
                "Pass a data frame with the labels, or the result of model.encode."
            )

    run_in_chunks(check, len(matrix), _CHECKED_AT_ONCE, n_jobs)


@kernel
def _first_wrong_code(matrix: Floats, start: int, stop: int, label_counts: Ints) -> tuple[int, int]:
    for row in range(start, min(stop, len(matrix))):
        for text in range(len(label_counts)):
            code = matrix[row, label_counts[text, 0]]
            if (code < UNSEEN_CODE) | (code >= label_counts[text, 1]) | (code > np.floor(code)):
                return row, np.int64(label_counts[text, 0]).item()
    return -1, -1


def _numbers(column: Column, name: str) -> Floats:
    if not isinstance(column, TextColumn):
        return column
    numbers = np.full(len(column.labels) + 1, np.nan)
    for code in np.unique(column.codes[column.codes >= 0]):
        label = column.labels[code]
        try:
            numbers[code] = float(label.strip() or "nan")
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
        matches = feature.numbered_labels.get(number, [])
        if len(matches) > 1 or not feature.numbered_labels:
            raise TablewrightError(
                f"{feature.name!r} is text, but the data holds the number {number:g}. Pass the labels as "
                f"text, such as {listed(matches or feature.labels, 3)}."
            )
        labels.append(matches[0] if matches else repr(number))
    return TextColumn(labels, np.where(np.isnan(numbers), -1, codes))
