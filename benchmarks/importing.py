"""How long `tw.compile` takes, and how it, the exports and the first `predict` grow with trees, features and rows."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from xgboost import DMatrix, XGBRegressor, train

import tablewright as tw
from benchmarks.harness import Result, at_most, best_seconds, cost_of, load_set


def measure(data: Path) -> list[Result]:
    return [_compiling(data), _ten_times()]


def _compiling(data: Path) -> Result:
    xgboost = partial(XGBRegressor, n_jobs=1)
    targeted = {
        "XGBoost's default model": xgboost(),
        "its 500 trees of depth 3": xgboost(n_estimators=500, max_depth=3),
    }
    others = {
        "its 5,000 of depth 4": xgboost(n_estimators=5000, max_depth=4, learning_rate=0.02),
        "LightGBM's default": LGBMRegressor(n_jobs=1, verbose=-1),
        "CatBoost's default": CatBoostRegressor(thread_count=1, silent=True, allow_writing_files=False),
        "30 fully grown trees of scikit-learn": RandomForestRegressor(30, random_state=0),
    }
    rows, times = load_set(data, "california").split()[0], []
    for label, source in (targeted | others).items():
        compiling = partial(tw.compile, source.fit(rows.X, rows.y), rows.X)
        assert compiling().record.settings["import_check"] == "passed"
        times.append(f"{best_seconds(compiling):.2f} s for {label}")
        if label in targeted:
            seconds, megabytes = cost_of(compiling)
            at_most(f"Seconds to compile {label}", seconds, 2)
            at_most(f"MB to compile {label}", megabytes, 500)
    return Result("Importing", f"On california, `tw.compile` with its check takes {'; '.join(times)}.")


def _steps(trees: int, features: int, n_rows: int, folder: str) -> dict[str, tuple[float, float]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, features))
    y = np.sin(X[:3000] * 2) @ rng.normal(size=features) + X[:3000, 0] * X[:3000, 1]
    booster = train({"max_depth": 4, "eta": 0.05, "nthread": 1}, DMatrix(X[:3000], y), trees)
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
            rows.append([grown.removeprefix("n_"), *cells])
            at_most(f"Growth with ten times the {rows[-1][0]}", ratios.max(), 12)
    method = (
        "Growth in time, then in memory, from 100 XGBoost trees of depth 4 on 20,000 synthetic rows of 10 features."
    )
    return Result("Ten times the size", method, ["Ten times the", *small], rows, on_page=False)
