"""One row as a dict, and small frames with text: `python -m benchmarks.small_batches DATA`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxmltools
import polars as pl
from onnxmltools.convert.common.data_types import FloatTensorType

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds
from benchmarks.models import OTHER_SETS, TUNED_SETS, scoring_rows, xgboost_model
from benchmarks.onnx_target import session_of

_FRAME_ROWS = 1000


def _microseconds(call: partial[object]) -> float:
    call()
    return 1e6 * best_seconds(call, 0.2)


def _run_matrix(session: object, row: dict[str, float]) -> object:
    return session.run(None, {"features": np.array([list(row.values())], np.float32)})  # type: ignore[attr-defined]


def _run_columns(session: object, row: dict[str, object]) -> object:
    inputs = {name: np.array([value], object if isinstance(value, str) else float) for name, value in row.items()}
    return session.run(None, inputs)  # type: ignore[attr-defined]


def _one_row(data: Path) -> Result:
    rows = []
    for name in (*TUNED_SETS, *OTHER_SETS):
        booster = xgboost_model(data, name, 500, 3)
        model, (row,) = tw.compile(booster), scoring_rows(data, name, 50).dropna()[:1].to_dict("records")
        with tempfile.TemporaryDirectory() as folder:
            columns = session_of(tw.export(model, Path(folder) / "model.onnx").read_bytes())
        peers = [_microseconds(partial(_run_columns, columns, row))]
        if name in TUNED_SETS:  # onnxmltools takes no categories
            converted = onnxmltools.convert_xgboost(
                booster, initial_types=[("features", FloatTensorType([None, len(row)]))]
            )
            peers.append(_microseconds(partial(_run_matrix, session_of(converted.SerializeToString()), row)))
        ours = _microseconds(partial(model.predict, row))
        shown = [f"{time:.1f}" for time in (ours, *peers)] + [""] * (2 - len(peers))
        rows.append([name, *shown])
        at_least(f"A dict against ONNX Runtime, {name}", min(peers) / ours, 2)
    method = "Microseconds from a dict of raw values to a prediction, 500 x 3. ONNX Runtime's include making its input."
    header = ["Set", "`predict`", "ONNX Runtime, named columns", "ONNX Runtime, TreeEnsemble"]
    return Result("One row as a dict", method, header, rows)


def _frames(data: Path) -> Result:
    rows = []
    for name in OTHER_SETS:
        model, categories = tw.compile(xgboost_model(data, name, 500, 3)), scoring_rows(data, name, _FRAME_ROWS)
        text = categories.astype(dict.fromkeys(categories.select_dtypes("category"), "str"))
        inputs = (np.ascontiguousarray(model.encode(categories)), categories, text, pl.from_pandas(text))
        matrix, *frames = (_microseconds(partial(model.predict, given)) for given in inputs)
        ratios = [f"{time / matrix:.1f}x" for time in frames]
        rows.append([name, f"{matrix:.0f}", *ratios])
        at_most(f"A frame over a matrix, {name}", max(frames) / matrix, 2)
    method = f"`predict` on {_FRAME_ROWS:,} rows with text columns, over its time on a matrix of codes. 500 x 3."
    header = ["Set", "Matrix, microseconds", "pandas categories", "pandas text", "polars text"]
    return Result("Small frames", method, header, rows)


def measure(data: Path) -> list[Result]:
    return [_one_row(data), _frames(data)]


if __name__ == "__main__":
    print("\n".join(result.markdown() for result in measure(Path(sys.argv[1]))))
