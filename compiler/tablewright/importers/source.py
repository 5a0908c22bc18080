"""What a reader is told, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import narwhals as nw
import numpy as np

from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.importers.forest import Forest
from tablewright.importers.native import Scores
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Column, Columns, TextColumn
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.links import Link
from tablewright_runtime.record import ClassLabel, Record

Label: TypeAlias = ClassLabel


@dataclass(frozen=True, eq=False)
class Hints:
    """What the user says that a model may not."""

    data: Any = None
    labels: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    link: Link | None = None
    trained_with: Literal["offset", "weight", "none"] | None = None
    missing: float | None = None
    rounds: Literal["best", "all"] | None = None
    max_table_cells: int = DEFAULT_MAX_TABLE_CELLS
    constraints: dict[str, Any] = field(default_factory=dict)  # as the estimators take them

    @property
    def takes_exposure(self) -> bool:
        return self.trained_with in ("offset", "weight")

    @cached_property
    def columns(self) -> Columns | None:
        return None if self.data is None else Columns(self.data)

    def names(self, n_inputs: int, prefix: str) -> list[str]:
        """Names for a model that was trained without any."""
        if self.columns is None:
            return [f"{prefix}{position}" for position in range(n_inputs)]
        if self.columns.n_columns != n_inputs:
            if self.columns.names and set(numbered := Hints().names(n_inputs, prefix)) <= set(self.columns.names):
                return numbered
            raise TablewrightError(
                f"The model has {n_inputs} features with no names, and the data has {self.columns.n_columns} "
                "columns. Pass just the features, in their training order."
            )
        return self.columns.names or Hints().names(n_inputs, prefix)

    def observed(self, name: str, position: int) -> list[Label] | None:
        """The distinct values of an input in the data, sorted."""
        if (found := self.find(name, position)) is None:
            return None
        column: Column = self.columns[found]  # type: ignore[index]
        if isinstance(column, TextColumn):
            return [*sorted(column.labels)]
        return [int(value) if value.is_integer() else value for value in np.unique(column[~np.isnan(column)]).tolist()]

    def stated_labels(self, names: Sequence[str]) -> dict[int, list[Label]]:
        return {position: list(self.labels[name]) for position, name in enumerate(names) if name in self.labels}

    def ordered_labels(self, name: str, position: int) -> list[Label] | None:
        """The labels of an input in code order, from `labels` or from a column type that fixes their order."""
        if name in self.labels:
            return list(self.labels[name])
        if (found := self.find(name, position)) is None:
            return None
        if nw.dependencies.is_pandas_dataframe(self.data):
            dtype = self.data.dtypes.iloc[found]
            return dtype.categories.tolist() if dtype.name == "category" else None
        if nw.dependencies.is_polars_dataframe(self.data):
            dtype = nw.from_native(self.data).schema.dtypes()[found]
            return list(dtype.categories) if isinstance(dtype, nw.Enum) else None
        return None

    def find(self, name: str, position: int) -> int | None:
        """Where an input is in the data."""
        if self.columns is None:
            return None
        if self.columns.names is None:
            return position if position < self.columns.n_columns else None
        return self.columns.names.index(name) if name in self.columns.names else None


@dataclass(frozen=True, eq=False)
class Source:
    """Another library's model, in terms of the numbers that its trees read: its *inputs*."""

    names: Sequence[str]  # of the inputs
    forest: Forest
    intercept: Floats
    link: Link | None  # None for a custom or unknown objective
    record: Record
    # The library's own raw scores, on our scale, for a matrix of inputs; and its predictions for the first few rows,
    # or none if they are not the link's. NaN marks a row that it does not take. None if the library is not at hand.
    score: Callable[[Floats], Scores] | None
    # Inputs that are a position in a list of labels. None in a list gives missing a code of its own.
    labels: Mapping[int, Sequence[Label | None]] = field(default_factory=dict)
    unseen_code: float = np.nan
    nominal: frozenset[int] = frozenset()  # inputs that are category codes
    sums_in_float32: bool = False
    refuses_extremes: bool = False  # the library takes no row with an infinity, and perhaps none with a NaN
    # Constraints that the library was asked for, by input.
    monotone: Sequence[int] = ()
    interaction_sets: Sequence[Sequence[int]] | None = None

    def noting(self, **facts: Any) -> Self:
        """The same source, with some fields of its record replaced."""
        return replace(self, record=self.record.replace(**facts))


def plain(labels: Any) -> tuple[ClassLabel, ...]:
    """Labels as the types that a model file holds."""
    items = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return tuple(item if isinstance(item, ClassLabel) else str(item) for item in items)


def with_class_weight(source: Source, class_weight: Any) -> Source:
    """Notes the `class_weight` of a scikit-learn estimator of two classes, on top of any weighting in its record."""
    earlier, weight = source.record.class_weight, class_weight_of(class_weight, source.record.classes)
    return source.noting(class_weight="balanced" if earlier == "balanced" or weight == "balanced" else earlier * weight)


def class_weight_of(class_weight: Any, classes: Sequence[Label]) -> float | Literal["balanced"]:
    if not class_weight or len(classes) != 2:
        return 1.0
    if isinstance(class_weight, str):
        return "balanced"
    first, second = (class_weight.get(label, 1) for label in classes)
    return float(second / first) if first else 1.0


def numbered_classes(n_outputs: int) -> tuple[int, ...]:
    return tuple(range(max(2, n_outputs)))


def unfitted(model: object) -> TablewrightError:
    return TablewrightError(f"This {type(model).__name__} is not fitted. Call fit first.")


def chosen_link(found: Link | None, record: Record, n_outputs: int, hints: Hints) -> Link:
    link = hints.link or found
    if link is None:
        raise TablewrightError(
            f"The link of the objective {record.objective!r} is not known. State it with link= (--link), "
            "such as 'identity', 'logit' or 'log'."
        )
    if link == "softmax" and n_outputs == 1:
        raise TablewrightError("link='softmax' needs several outputs, and the model has one. Use 'logit'.")
    if hints.takes_exposure and link != "log":
        raise TablewrightError(f"trained_with= needs a log link, but this model's is {link}. Leave it out.")
    return link
