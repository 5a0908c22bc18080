"""One row as a dict, and frames with text."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, span
from benchmarks.models import scoring_rows, xgboost_model
from benchmarks.onnx_target import tree_ensemble

_SHAPE = (500, 3)
_TEXT_SETS = ("adult", "bemtpl97_freq")
_SETS = ("california", "taiwan_credit", *_TEXT_SETS, "spambase")
_FEW_ROWS, _MANY_ROWS = 1_000, 1_000_000


def _microseconds(call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    call(inputs[0])
    return 1e6 * best_seconds(lambda: [call(given) for given in inputs]) / len(inputs)


def _run(session: Any, row: dict[str, float]) -> object:
    return session.run(None, {"features": np.array([list(row.values())], np.float32)})


def _one_row(data: Path) -> list[Result]:
    ours, ratios, detail = [], [], []
    for name in _SETS:
        booster, frame = xgboost_model(data, name, *_SHAPE), scoring_rows(data, name, _FEW_ROWS)
        model, peer = tw.compile(booster), partial(_run, tree_ensemble(booster))
        coded = [dict(zip(model.feature_names, row, strict=True)) for row in model.encode(frame).tolist()]
        calls = ((model.predict, frame.to_dict("records")), (peer, coded))
        different = [_microseconds(call, rows) for call, rows in calls]
        repeated = [_microseconds(call, rows[:1] * 100) for call, rows in calls]  # the processor learns its branches
        ours.append(different[0])
        ratios.append(different[1] / different[0])
        detail.append([name, *("{:.1f} / {:.1f}".format(*times) for times in (different, repeated))])
        at_least(f"A dict against ONNX Runtime, {name}", ratios[-1], 2)
        at_least(f"The same dict again and again against ONNX Runtime, {name}", repeated[1] / repeated[0], 2)
    method = (
        f"`predict` takes {span(ours, '{:.1f}')} µs on five sets, with {_SHAPE[0]} trees of depth {_SHAPE[1]} and a "
        f"different row in each call. That is {span(ratios)} as fast as onnxmltools' TreeEnsemble in ONNX Runtime, "
        "which starts from a dict with its text already coded. `bemtpl97_freq` and `spambase` chose nothing."
    )
    header = ["Set", "Different rows", "The same row"]
    return [
        Result("One row as a dict", method),
        Result("One row by set", "Microseconds, ours / ONNX Runtime's.", header, detail, on_page=False),
    ]


def _frames(data: Path) -> Result:
    rows = []
    for name in _TEXT_SETS:
        model = tw.compile(xgboost_model(data, name, *_SHAPE))
        for n_rows in (_FEW_ROWS, _MANY_ROWS):
            categories = scoring_rows(data, name, n_rows)
            text = categories.astype(dict.fromkeys(categories.select_dtypes("category"), "str"))
            inputs = (np.ascontiguousarray(model.encode(categories)), categories, text, pl.from_pandas(text))
            assert all(np.array_equal(model.predict(given), model.predict(inputs[0])) for given in inputs)
            matrix, *frames = (_microseconds(partial(model.predict, n_jobs=1), [given]) for given in inputs)
            rows.append([f"`{name}`", f"{n_rows:,}", f"{matrix:,.0f}", *(f"{time / matrix:.1f}x" for time in frames)])
            at_most(f"A frame of {n_rows:,} rows over a matrix, {name}", max(frames) / matrix, 2)
    method = "The time of `predict` on a frame with text over its time on a matrix of codes, on one thread."
    header = ["Set", "Rows", "Matrix, µs", "pandas categories", "pandas text", "polars text"]
    return Result("Data frames", method, header, rows)


def measure(data: Path) -> list[Result]:
    return [*_one_row(data), _frames(data)]
