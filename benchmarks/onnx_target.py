"""The ONNX export against onnxmltools' TreeEnsemble, both in ONNX Runtime."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxmltools
import onnxruntime
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, geometric_mean
from benchmarks.models import scoring_rows, xgboost_model

_SETS = ("california", "taiwan_credit", "adult", "bemtpl97_freq", "spambase")
_SHAPES = ((500, 2), (500, 3), (100, 6), (1000, 8), (300, 10))
# onnxmltools takes time exponential in the depth to convert splits on categories: minutes for these.
_LEFT_OUT = (("adult", (1000, 8)), ("adult", (300, 10)))
_MANY_ROWS = 100_000
_PEER_ROWS = 5_000  # its time for a row is flat long before this
_CALLS = {  # our form of input, and the rows in a call
    "1 row": ("columns", 1),
    "1 row as a matrix": ("matrix", 1),
    "1,000 rows": ("columns", 1_000),
    f"{_MANY_ROWS:,} rows": ("columns", _MANY_ROWS),
}
_Times = dict[str, tuple[float, float]]  # for each kind of call, our seconds for a row and the peer's


def session_of(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def tree_ensemble(booster: xgboost.Booster) -> onnxruntime.InferenceSession:
    types = [("features", FloatTensorType([None, booster.num_features()]))]
    return session_of(onnxmltools.convert_xgboost(booster, initial_types=types).SerializeToString())


def _exported(model: tw.Model, inputs: str = "columns") -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return tw.export(model, Path(folder) / "model.onnx", inputs=inputs).read_bytes()


def _seconds_per_row(session: onnxruntime.InferenceSession, feed: Mapping[str, np.ndarray], n_rows: int) -> float:
    starts = range(1000 if n_rows == 1 else 1)  # different rows, so that no branch is learnt
    feeds = [{name: values[start : start + n_rows] for name, values in feed.items()} for start in starts]
    return best_seconds(lambda: [session.run(None, rows) for rows in feeds], 0.15) / (n_rows * len(feeds))


def _times(data: Path, name: str, shape: tuple[int, int]) -> _Times:
    booster, frame = xgboost_model(data, name, *shape), scoring_rows(data, name, _MANY_ROWS)
    model = tw.compile(booster)
    matrix = np.ascontiguousarray(model.encode(frame))
    columns = {
        feature: values.astype(object).fillna("").to_numpy(object) if values.dtype == "category" else values.to_numpy()
        for feature, values in frame.items()
    }
    feeds = {"columns": columns, "matrix": {"features": matrix}, "peer": {"features": matrix.astype(np.float32)}}
    sessions = {form: session_of(_exported(model, form)) for form in ("columns", "matrix")}
    sessions["peer"], expected = tree_ensemble(booster), model.predict(matrix[:30])
    for form, session in sessions.items():
        for n_rows in (30, 1000):  # the graph has a route for each
            found = session.run(None, {key: values[:n_rows] for key, values in feeds[form].items()})[0]
            tolerance = 1e-4 if form == "peer" else 1e-12
            np.testing.assert_allclose(found.ravel()[:30], expected, rtol=tolerance, atol=tolerance)
    return {
        call: (
            _seconds_per_row(sessions[form], feeds[form], n_rows),
            _seconds_per_row(sessions["peer"], feeds["peer"], min(n_rows, _PEER_ROWS)),
        )
        for call, (form, n_rows) in _CALLS.items()
    }


def _speed(data: Path) -> list[Result]:
    summary, detail = [], []
    for shape in _SHAPES:
        label = "{} x {}".format(*shape)
        times = {name: _times(data, name, shape) for name in _SETS if (name, shape) not in _LEFT_OUT}
        for name, by_call in times.items():
            detail.append([label, name, *(f"{ours * 1e6:.2f} / {peer * 1e6:.2f}" for ours, peer in by_call.values())])
        summary.append([label])
        for call in _CALLS:
            ratios = [by_call[call][1] / by_call[call][0] for by_call in times.values()]
            at_least(f"ONNX, {label}, {call}", geometric_mean(ratios), 2)
            summary[-1].append(f"{geometric_mean(ratios):.1f}x ({min(ratios):.1f}x)")
    method = (
        "Our speed, with named columns in doubles, over that of onnxmltools' TreeEnsemble on a float32 matrix of "
        f"codes, for the same XGBoost model in ONNX Runtime {onnxruntime.__version__} on one thread, called from "
        "Python. Geometric mean (and least) over five sets, of which `bemtpl97_freq` chose nothing. "
        "The two deepest models of `adult` are left out, since onnxmltools takes minutes to convert them."
    )
    return [
        Result("ONNX", method, ["Trees x depth", *_CALLS], summary),
        Result("ONNX by set", "Microseconds for a row, ours / the peer's.", ["Model", "Set", *_CALLS], detail, False),
    ]


def _export_time(data: Path) -> Result:
    lines = []
    for trees, depth in ((100, 2), (100, 3), (30, 6)):
        models = [tw.compile(xgboost_model(data, "taiwan_credit", count, depth)) for count in (trees, 10 * trees)]
        small, large = (best_seconds(partial(_exported, model)) for model in models)
        at_most(f"ONNX export of ten times the trees, depth {depth}", large / small, 12)
        lines.append([f"{trees} and {10 * trees}, depth {depth}", f"{small:.2f}", f"{large:.2f}"])
    method = "Seconds of `export_onnx` on XGBoost models of taiwan_credit."
    return Result("ONNX export time", method, ["Trees", "Fewer", "Ten times as many"], lines, on_page=False)


def measure(data: Path) -> list[Result]:
    return [*_speed(data), _export_time(data)]
