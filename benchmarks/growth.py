"""How the time and memory of `compile`, the C export and scoring grow with trees, features and rows."""

import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import Result, best_seconds, verdict
from benchmarks.models import SHAPES, TUNED_SETS, xgboost_model


def _cost(call: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and peak megabytes of Python and NumPy."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best_seconds(call), peak / 1e6


def _lowering(data: Path) -> Result:
    rows = []
    for name in TUNED_SETS:
        for trees, depth in SHAPES:
            seconds, megabytes = _cost(partial(tw.compile, xgboost_model(data, name, trees, depth)))
            rows.append(
                [
                    name,
                    f"{trees} x {depth}",
                    f"{seconds:.2f}",
                    f"{megabytes:.0f}",
                    verdict(seconds < 2 and megabytes < 500),
                ]
            )
    method = "`tw.compile` of an XGBoost model, with its check against XGBoost. Memory is tracemalloc's peak."
    return Result("Compiling", method, ["Set", "Model", "Seconds", "MB", "Under 2 s and 500 MB"], rows)


def _steps(trees: int, features: int, n_rows: int, folder: str) -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, features))
    y = np.sin(X[:3000] * 2) @ rng.normal(size=features) + X[:3000, 0] * X[:3000, 1]
    booster = xgboost.train({"max_depth": 4, "eta": 0.05, "nthread": 1}, xgboost.DMatrix(X[:3000], y), trees)
    model = tw.compile(booster, data=X)
    # `replace` gives a model with no plans made yet.
    return {
        "compile": _cost(partial(tw.compile, booster, data=X)),
        "C": _cost(lambda: tw.export_c(replace(model), folder)),
        "SQL": _cost(lambda: tw.export_sql(replace(model))),
        "first `predict`": _cost(lambda: replace(model).predict(X, 1)),
    }


def _ten_times() -> Result:
    sizes = {"trees": 100, "features": 10, "n_rows": 20_000}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        small = _steps(**sizes, folder=folder)
        for grown, size in sizes.items():
            large = _steps(**sizes | {grown: 10 * size}, folder=folder)
            ratios = np.array([np.divide(large[step], small[step]) for step in small])
            cells = [f"{time:.1f}x, {memory:.1f}x" for time, memory in ratios]
            rows.append([grown.removeprefix("n_"), *cells, verdict(ratios.max() <= 12)])
    method = (
        "Growth in time, then in memory, from 100 XGBoost trees of depth 4 on 20,000 synthetic rows of 10 features."
    )
    return Result("Ten times the size", method, ["Ten times the", *small, "At most 12x"], rows)


def measure(data: Path) -> list[Result]:
    return [_lowering(data), _ten_times()]
