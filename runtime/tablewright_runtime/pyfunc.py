"""What MLflow loads as a pyfunc: a model file, and the outputs to give."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.modelfile import load

MODEL_FILE, OPTIONS_FILE = "model.json", "outputs.json"


@dataclass(frozen=True)
class Pyfunc:
    model: Model
    outputs: list[str]
    exposure: str | None

    def get_raw_model(self) -> Model:
        return self.model

    def predict(self, rows: Any, params: None = None) -> pd.DataFrame:
        """A column for each entry of each output, with the index of the rows."""
        encoded, exposure = self.model.encode(rows), None
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        if self.exposure is not None:
            if self.exposure not in (frame := pd.DataFrame(rows)):
                raise TablewrightError(f"The data has no column {self.exposure!r}, which is the exposure. Add it.")
            exposure = frame[self.exposure]
        columns = {}
        for output in self.model.outputs(self.outputs):
            results = self.model.evaluate(output, encoded, exposure=exposure).reshape(-1, len(output.columns))
            for name, values in zip(output.columns, results.T, strict=True):
                columns[name] = pd.Series(values, index, dtype=values.dtype)  # pandas would turn None into NaN
        return pd.DataFrame(columns)


def _load_pyfunc(folder: str) -> Pyfunc:
    """MLflow calls this by its name."""
    return Pyfunc(load(Path(folder, MODEL_FILE)), **msgspec.json.decode(Path(folder, OPTIONS_FILE).read_bytes()))
