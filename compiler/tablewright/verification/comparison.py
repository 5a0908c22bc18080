"""Compares an artifact's results with the model's, row by row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.verification.batches import Batch
from tablewright.verification.outcome import TOLERANCE, WorstRow
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output


class Comparison:
    """Keeps the count of rows that disagree, and the worst one."""

    def __init__(self, model: Model, outputs: Sequence[Output], exposure_name: str | None) -> None:
        self._model, self._outputs, self._exposure_name = model, outputs, exposure_name
        self.rows = {"data": 0, "generated": 0}
        self.disagreeing = 0
        self.worst: WorstRow | None = None

    def add(self, batch: Batch, results: Mapping[str, NDArray[Any]]) -> None:
        n_rows = len(batch.rows)
        disagrees = np.zeros(n_rows, np.bool_)
        for output in self._outputs:
            expected = self._model.evaluate(output, batch.rows, exposure=batch.exposure)
            actual = results.get(output.name)
            if actual is None or actual.shape != expected.shape:
                found = "nothing" if actual is None else f"shape {actual.shape}"
                raise TablewrightError(f"It gives {found} for {output.name}, where {expected.shape} is due.")
            expected, actual = expected.reshape(n_rows, -1), actual.reshape(n_rows, -1)
            errors = np.where(actual == expected, 0.0, np.inf) if output.ranking else _errors(actual, expected)
            disagrees |= (errors > TOLERANCE).any(axis=1)
            row, entry = divmod(int(errors.argmax()), errors.shape[1])
            if self.worst is None or errors[row, entry] > self.worst.error:
                inputs = {name: column.item(row) for name, column in batch.columns.items()}
                if self._exposure_name and batch.exposure is not None:
                    inputs.setdefault(self._exposure_name, batch.exposure.item(row))
                found_at = (expected.item(row, entry), actual.item(row, entry), errors.item(row, entry))
                self.worst = WorstRow(batch.source, int(batch.indices[row]), inputs, output.columns[entry], *found_at)
        self.rows[batch.source] += n_rows
        self.disagreeing += int(disagrees.sum())


def _errors(actual: Floats, expected: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(actual - expected) / (1.0 + np.abs(expected))
    return np.where(actual == expected, 0.0, np.where(np.isnan(errors), np.inf, errors))
