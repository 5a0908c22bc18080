"""Runs an exported ONNX file in ONNX Runtime."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from tablewright.targets.onnx.exporting import MATRIX_INPUT
from tablewright.targets.onnx.layout import lay_out_each
from tablewright.targets.onnx.routes import FEW_ROWS
from tablewright.verification.batches import Job
from tablewright.verification.outcome import engine_error
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import Table

_FATAL_ONLY = 4


def stored_tables(model: Model, outputs: Sequence[Output]) -> list[Table]:
    return [table for layout in lay_out_each(model.features, outputs).values() for table in layout.look_up_tables()]


def versions() -> dict[str, str]:
    return {"onnx": onnx.__version__, "onnxruntime": onnxruntime.__version__}


def run(job: Job, rows_per_call: int | None = None) -> dict[str, NDArray[Any]]:
    model, artifact, manifest, columns, exposure = job
    n_rows = len(columns[model.features[0].name])
    if manifest.options.get("inputs") == "matrix":
        feed = {MATRIX_INPUT: np.ascontiguousarray(model.encode(columns))}
    else:
        feed = {name: _replace(values, None, "") for name, values in columns.items()}
    if manifest.exposure is not None and exposure is not None:
        feed[manifest.exposure] = exposure
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    names, step = list(manifest.outputs), rows_per_call or n_rows
    try:
        content = artifact.read_bytes()
        onnx.checker.check_model(content, full_check=True)
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        calls = [
            session.run(names, {name: values[start : start + step] for name, values in feed.items()})
            for start in range(0, n_rows, step)
        ]
        results = [np.concatenate(parts) for parts in zip(*calls, strict=True)]
    except MemoryError:
        raise
    except Exception as error:  # the errors of ONNX and of ONNX Runtime share no other base
        complaint = " ".join(str(error).split())
        raise engine_error(f"It does not load and run: {complaint[:300]}", complaint) from error
    return {name: _replace(result, "", None) for name, result in zip(names, results, strict=True)}


other_routes = [partial(run, rows_per_call=FEW_ROWS)]  # takes the graph's branch for a few rows


def _replace(values: NDArray[Any], old: str | None, new: str | None) -> NDArray[Any]:
    """ONNX spells a missing text as the empty string."""
    if values.dtype != object:
        return values
    replaced = values.copy()
    replaced[values == old] = new
    return replaced
