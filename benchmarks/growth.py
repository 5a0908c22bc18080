"""How the time and memory of `compile`, the C export and scoring grow with trees, features and rows."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import Result, cost_of, verdict


def _steps(trees: int, features: int, n_rows: int, folder: str) -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, features))
    y = np.sin(X[:3000] * 2) @ rng.normal(size=features) + X[:3000, 0] * X[:3000, 1]
    booster = xgboost.train({"max_depth": 4, "eta": 0.05, "nthread": 1}, xgboost.DMatrix(X[:3000], y), trees)
    model = tw.compile(booster, data=X)
    # `replace` gives a model with no plans made yet.
    return {
        "compile": cost_of(partial(tw.compile, booster, data=X)),
        "C": cost_of(lambda: tw.export_c(replace(model), folder)),
        "SQL": cost_of(lambda: tw.export_sql(replace(model))),
        "first `predict`": cost_of(lambda: replace(model).predict(X, 1)),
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
    return [_ten_times()]
