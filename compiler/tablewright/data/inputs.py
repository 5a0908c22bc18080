"""The estimators' X and y. Some messages hold the words that scikit-learn's checks look for."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from tablewright.data.objectives import Objective
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Column, Columns, TextColumn, column_of
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.limits import LIMITS


@dataclass(frozen=True, eq=False)
class Target:
    objective: Objective
    y: Floats  # numbers, or positions in `classes`
    classes: NDArray[Any] | None = None

    def of_other_rows(self, y: Any) -> Floats:
        return (
            numeric_target(y, self.objective).y if self.classes is None else class_positions(y, self.classes.tolist())
        )


def class_positions(y: Any, classes: Sequence[Any]) -> Floats:
    """A class is known by its value or by its text."""
    column = column_of(_one_column(y), "y")
    labels: list[object]
    if isinstance(column, TextColumn):
        labels, codes = [*column.labels, None], column.codes
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        labels = [int(value) if value.is_integer() else value for value in distinct.tolist()]
    position = {key: place for place, label in enumerate(classes) for key in (label, str(label))}
    found: Floats = np.array([position.get(label, position.get(str(label), np.nan)) for label in labels], float)[codes]
    if np.isnan(found).any():
        row = int(np.isnan(found).argmax())
        raise TablewrightError(
            f"y is {labels[codes[row]]!r} in row {row}, which is not a class of the model. Use {listed(classes)}."
        )
    return found


def training_columns(X: Any) -> Columns:
    if getattr(getattr(X, "dtype", None), "kind", "") == "c":
        raise TablewrightError("Complex data not supported. Pass the real and imaginary parts as columns.")
    columns = Columns(X)
    for count, what in ((columns.n_rows, "sample"), (columns.n_columns, "feature")):
        if count == 0:
            shape = (columns.n_rows, columns.n_columns)
            raise TablewrightError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return columns


def rows_for(X: Any, names: Sequence[str], by_name: bool, estimator: str, numbered: bool = False) -> Any:
    """X as a model takes it. A model that was fitted on an array reads frames by position too.

    One that was fitted on a `numbered` frame, with the columns 0, 1, 2, finds those columns by their numbers.
    """
    columns = Columns(X)
    if numbered and (positions := _by_number(columns, len(names))):
        return {name: plain_column(columns[position]) for name, position in zip(names, positions, strict=True)}
    found = columns.names_for(names)
    if found is not None and (by_name or set(names) <= set(found)):
        return X
    if columns.n_columns != len(names):
        raise TablewrightError(
            f"X has {columns.n_columns} features, but {estimator} is expecting {len(names)} features as input. "
            "Pass the columns that it was fitted on."
        )
    if columns.names is None:
        return X
    return dict(zip(names, plain_columns(columns).values(), strict=True))


def feature_names(columns: Columns) -> list[str]:
    return columns.names or [f"x{position}" for position in range(columns.n_columns)]


def plain_columns(columns: Columns) -> dict[str, NDArray[Any]]:
    """Each column as an array of floats, or of text and None."""
    return {name: plain_column(columns[position]) for position, name in enumerate(feature_names(columns))}


def comparable_rows(columns: Columns) -> Floats:
    """Numbers that are equal where the rows are."""
    parts = (columns[position] for position in range(columns.n_columns))
    return np.column_stack([part.codes if isinstance(part, TextColumn) else part for part in parts]).astype(np.float64)


def plain_column(column: Column) -> NDArray[Any]:
    return np.array([*column.labels, None], dtype=object)[column.codes] if isinstance(column, TextColumn) else column


def _by_number(columns: Columns, count: int) -> list[int] | None:
    """Where the columns 0, 1, 2 are in a frame that names columns by integers."""
    if not columns.names or not any(map(str.isdecimal, columns.names)):
        return None
    position_of = {name: position for position, name in enumerate(columns.names)}
    if absent := [number for number in range(count) if str(number) not in position_of]:
        raise TablewrightError(f"X has no column {listed(absent)}. Add it, or pass an array to go by position.")
    return [position_of[str(number)] for number in range(count)]


def numeric_target(y: Any, objective: Objective) -> Target:
    column = column_of(_one_column(y), "y")
    if isinstance(column, TextColumn):
        raise TablewrightError(
            f"y holds text, such as {listed(column.labels, 3)}. Pass numbers, or use TableClassifier."
        )
    return Target(objective, column)


def class_target(y: Any, sample_weight: Any) -> Target:
    """A class whose rows all have no weight is left out, like those rows."""
    classes, codes = np.unique(_labels(y), return_inverse=True)
    if sample_weight is not None and (weights := per_row_amounts(sample_weight, len(codes), "sample_weight")).any():
        counts = np.bincount(codes, weights) > 0
        classes, codes = classes[counts], np.maximum(np.cumsum(counts) - 1, 0)[codes]
    if len(classes) < 2:
        raise TablewrightError(f"y has only one class, {listed(classes.tolist())}. Give rows of two classes or more.")
    if len(classes) > LIMITS["outputs"]:
        raise TablewrightError(
            f"y has {len(classes):,} classes, and the limit is {LIMITS['outputs']:,}. For amounts, use TableRegressor."
        )
    return Target(Objective("logistic" if len(classes) == 2 else "softmax"), codes.astype(np.float64), classes)


def _labels(y: Any) -> NDArray[Any]:
    values = _one_column(y)
    column = column_of(values, "y")
    if isinstance(column, TextColumn):
        labels = np.array([*column.labels, ""], dtype=object)[column.codes]
        absent = labels == ""
    else:
        labels, absent = np.asarray(values), ~np.isfinite(column)
    if absent.any():
        raise TablewrightError(f"y is missing, NaN or infinity in row {absent.argmax()}. Give it a class, or drop it.")
    if isinstance(column, TextColumn):
        return np.asarray(labels)
    if (fractional := column != np.floor(column)).any():
        raise TablewrightError(
            f"Unknown label type: y is continuous, with values such as {column[fractional][0]:g}. Use TableRegressor."
        )
    return np.array(labels.tolist()) if labels.dtype == object else labels


def _one_column(y: Any) -> Any:
    if y is None:
        raise TablewrightError("Fitting requires y to be passed, but the target y is None. Give a value for each row.")
    series = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return y
    array = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if array.ndim == 2 and array.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # takes a second, which most commands can do without

        message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return array[:, 0]
    return array
