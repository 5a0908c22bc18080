"""Checks on the arguments that scorecards, workbooks and differences share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.model import Model


def model_of(given: Any, caller: str) -> Model:
    """A model, or the one that a fitted estimator holds."""
    if not isinstance(model := getattr(given, "model_", given), Model):
        raise TablewrightError(
            f"{caller} takes a compiled model, not {type(given).__name__}. "
            "Pass a fitted estimator of ours, or the result of tw.compile or tw.load."
        )
    return model


def lifted_constraints(model: Model, lift: str | Sequence[str]) -> tuple[str, ...]:
    names, known = tuple(dict.fromkeys([lift] if isinstance(lift, str) else lift)), model.record.monotone
    for name in names:
        if name not in known:
            remedy = f"The constraints are on {listed(known)}." if known else "The model has none: leave it out."
            raise TablewrightError(f"There is no monotone constraint on {name!r} to lift. {remedy}")
    return names


def values_of(given: Any, data: Any) -> Any:
    """The values themselves, or the column of `data` that a text names."""
    if not isinstance(given, str):
        return given
    columns = Columns(data)
    if given not in (names := columns.names or []):
        raise TablewrightError(f"The data has no column {given!r}. {suggest(given, names)}")
    column = columns[names.index(given)]
    return np.array([*column.labels, None], object)[column.codes] if isinstance(column, TextColumn) else column


@dataclass(frozen=True, eq=False)
class Population:
    rows: Floats  # encoded
    weights: Floats
    exposure: Floats | None

    @classmethod
    def of(cls, model: Model, data: Any, sample_weight: Any = None, exposure: Any = None) -> Self | None:
        if data is None:
            if sample_weight is not None or exposure is not None:
                raise TablewrightError("Weights and exposure belong to rows. Pass data= (--data) too.")
            return None
        rows = model.encode(data)
        weights = 1.0 if sample_weight is None else values_of(sample_weight, data)
        if exposure is not None:
            model.require_exposure()
            exposure = per_row_amounts(values_of(exposure, data), len(rows), "exposure")
        population = cls(rows, per_row_amounts(weights, len(rows), "sample_weight"), exposure)
        if not population.amounts.any():
            raise TablewrightError("The data has no rows with any weight. Pass at least one.")
        return population

    @property
    def amounts(self) -> Floats:
        """How much of the population each row stands for."""
        return self.weights if self.exposure is None else self.weights * self.exposure
