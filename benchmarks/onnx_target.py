"""The ONNX export against onnxmltools' TreeEnsemble, both in ONNX Runtime."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxmltools
import onnxruntime
from onnxmltools.convert.common.data_types import FloatTensorType

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, geometric_mean
from benchmarks.models import OTHER_SETS, SHAPES, TUNED_SETS, scoring_rows, xgboost_model

_BATCH_TARGETS = dict(zip(SHAPES, (10, 5, 1), strict=True))
_MOST_LATENCY = 2
_MANY_ROWS = 1_000_000
_PEER_ROWS = 50_000  # its time for a row is flat long before this
_SIZES = (1, 1_000, _MANY_ROWS)


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, int]
    ours: dict[int, float]  # seconds for each row, by the size of the call
    peer: dict[int, float]

    def speed_up(self, n_rows: int) -> float:
        return self.peer[n_rows] / self.ours[n_rows]


def session_of(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def exported(model: tw.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tw.export_onnx(model, path := Path(folder) / "model.onnx", inputs="matrix")
        return path.read_bytes()


def _case(data: Path, name: str, shape: tuple[int, int]) -> Case:
    booster = xgboost_model(data, name, *shape)
    model = tw.compile(booster)
    rows = np.ascontiguousarray(model.encode(scoring_rows(data, name, _MANY_ROWS)))
    peer_rows = rows[:_PEER_ROWS].astype(np.float32)
    types = [("features", FloatTensorType([None, rows.shape[1]]))]
    ours = session_of(exported(model))
    peer = session_of(onnxmltools.convert_xgboost(booster, initial_types=types).SerializeToString())

    expected = model.predict(rows[:2000])
    np.testing.assert_allclose(ours.run(None, {"features": rows[:2000]})[0], expected, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(peer.run(None, {"features": peer_rows[:2000]})[0][:, 0], expected, rtol=1e-4, atol=1e-4)

    def seconds_per_row(session: onnxruntime.InferenceSession, matrix: np.ndarray, n_rows: int) -> float:
        if n_rows > 1:
            feeds = [{"features": matrix[:n_rows]}]
        else:  # different rows, so that no branch is learnt
            feeds = [{"features": matrix[row : row + 1]} for row in range(500)]
        seconds = best_seconds(lambda: [session.run(None, feed) for feed in feeds])
        return seconds / sum(len(feed["features"]) for feed in feeds)

    return Case(
        name,
        shape,
        {n_rows: seconds_per_row(ours, rows, n_rows) for n_rows in _SIZES},
        {n_rows: seconds_per_row(peer, peer_rows, n_rows) for n_rows in _SIZES},
    )


def _speed(cases: list[Case]) -> Result:
    lines = []
    for shape, target in _BATCH_TARGETS.items():
        own, label = [case for case in cases if case.shape == shape], "{} x {}".format(*shape)
        for case in own:
            at_most(f"ONNX latency, {case.name} {label}", 1 / case.speed_up(1), _MOST_LATENCY)
            cells = [f"{case.ours[1] * 1e6:.1f} / {case.peer[1] * 1e6:.1f}"]
            for n_rows in _SIZES[1:]:
                times = f"{case.ours[n_rows] * 1e9:,.0f} / {case.peer[n_rows] * 1e9:,.0f}"
                ratio = case.speed_up(n_rows)
                cells.append(f"{times}, {ratio:.1f}x")
                at_least(f"ONNX, {case.name} {label}, {n_rows:,} rows", ratio, min(2, target))
            lines.append([label, case.name, *cells])
        one, *batches = (geometric_mean([case.speed_up(n_rows) for case in own]) for n_rows in _SIZES)
        means, latency_cell = [f"{mean:.1f}x" for mean in batches], f"{1 / one:.2f}x the latency"
        at_least(f"ONNX, {label}, the lesser mean", min(batches), target)
        lines.append([label, "**geometric mean**", latency_cell, *means])
    return Result(
        "ONNX",
        "Ours (doubles, matrix input) / onnxmltools' TreeEnsemble (float32), for the same XGBoost model in ONNX "
        f"Runtime {onnxruntime.__version__} on one thread, called from Python. In the last column the peer is timed "
        f"on {_PEER_ROWS:,} rows. {' and '.join(OTHER_SETS)} have text columns and were not used for tuning.",
        ["Trees x depth", "Set", "1 row, µs", "1,000 rows, ns a row", f"{_MANY_ROWS:,} rows, ns a row"],
        lines,
    )


def _export_time(data: Path) -> Result:
    lines = []
    for trees, depth in ((100, 2), (100, 3), (30, 6)):
        models = [tw.compile(xgboost_model(data, "taiwan_credit", count, depth)) for count in (trees, 10 * trees)]
        small, large = (best_seconds(partial(exported, model), budget=1.0) for model in models)
        growth = f"{large / small:.1f}x"
        at_most(f"ONNX export of ten times the trees, depth {depth}", large / small, 12)
        lines.append([f"{trees} and {10 * trees}, depth {depth}", f"{small:.2f}", f"{large:.2f}", growth])
    method = "`export_onnx` on XGBoost models of taiwan_credit."
    return Result(
        "ONNX export time", method, ["Trees", "Seconds", "Ten times the trees", "Growth"], lines, on_page=False
    )


def measure(data: Path) -> list[Result]:
    cases = [_case(data, name, shape) for name in (*TUNED_SETS, *OTHER_SETS) for shape in SHAPES]
    return [_speed(cases), _export_time(data)]
