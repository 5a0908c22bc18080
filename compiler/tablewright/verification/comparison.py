"""Compares an artifact's results with the model's, row by row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.verification.batches import Batch
from tablewright.verification.outcome import WorstRow
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output


class Comparison:
    """Keeps the count of rows that disagree, and the worst one."""

    def __init__(self, model: Model, outputs: Sequence[Output], exposure_name: str | None) -> None:
        self._model, self._outputs, self._exposure_name = model, outputs, exposure_name
        self.rows = {"data": 0, "generated": 0}
        self.disagreeing = 0
        self.worst: WorstRow | None = None

    def add(self, batch: Batch, routes: Sequence[Mapping[str, NDArray[Any]]]) -> None:
        """Takes the results of each route through the artifact, by output."""
        disagrees = np.zeros(len(batch.rows), np.bool_)
        for output in self._outputs:
            expected = self._model.evaluate(output, batch.rows, exposure=batch.exposure)
            for results in routes:
                disagrees |= self._compare(batch, output, results[output.name], expected)
        self.rows[batch.source] += len(batch.rows)
        self.disagreeing += int(disagrees.sum())

    def _compare(self, batch: Batch, output: Output, actual: NDArray[Any], expected: NDArray[Any]) -> Mask:
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            given, due = (f"{array.dtype} {list(array.shape)}" for array in (actual, expected))
            raise TablewrightError(f"Its {output.name} is {given}, where {due} is due.")
        expected, actual = expected.reshape(len(expected), -1), actual.reshape(len(expected), -1)
        errors = np.where(actual == expected, 0.0, np.inf) if output.is_text else _errors(actual, expected)
        row, entry = divmod(int(errors.argmax()), errors.shape[1])
        if self.worst is None or errors[row, entry] > self.worst.error:
            inputs = {name: column.item(row) for name, column in batch.columns.items()}
            if self._exposure_name and batch.exposure is not None:
                inputs.setdefault(self._exposure_name, batch.exposure.item(row))
            found = (expected.item(row, entry), actual.item(row, entry), errors.item(row, entry))
            self.worst = WorstRow(batch.source, int(batch.indices[row]), inputs, output.columns[entry], *found)
        disagrees: Mask = errors.max(axis=1) > AGREEMENT
        return disagrees


def _errors(actual: Floats, expected: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(actual - expected) / (1.0 + np.abs(expected))
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))  # NaN is due in a refused row
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))
