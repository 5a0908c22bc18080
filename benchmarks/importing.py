"""How long `tw.compile` takes, with its check against the source library."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

import tablewright as tw
from benchmarks.harness import Result, cost_of, load_set, verdict

TARGET_SECONDS, TARGET_MB = 2.0, 500


def measure(data: Path) -> list[Result]:
    xgboost = partial(XGBRegressor, n_jobs=1)
    targeted = {
        "XGBoost, 500 trees of depth 2": xgboost(n_estimators=500, max_depth=2),
        "XGBoost, 500 of depth 3": xgboost(n_estimators=500, max_depth=3),
        "XGBoost, 100 of depth 6": xgboost(n_estimators=100, max_depth=6),
    }
    others = {
        "XGBoost, 5,000 of depth 4": xgboost(n_estimators=5000, max_depth=4, learning_rate=0.02),
        "LightGBM, defaults": LGBMRegressor(n_jobs=1, verbose=-1),
        "CatBoost, defaults": CatBoostRegressor(thread_count=1, silent=True, allow_writing_files=False),
        "Random forest, 100 fully grown": RandomForestRegressor(random_state=0),
    }
    rows = []
    for name, sources in (("california", targeted | others), ("taiwan_credit", targeted)):
        train, test = load_set(data, name).split()
        for label, source in sources.items():
            source.fit(train.X, train.y)
            start = time.perf_counter()
            model = tw.compile(source, train.X)
            seconds, memory, outcome = time.perf_counter() - start, "", ""
            assert model.record.settings["import_check"] == "passed"
            if label in targeted:  # over thousands of trees XGBoost's own float32 sum drifts further than this
                np.testing.assert_allclose(model.predict(test.X, n_jobs=1), source.predict(test.X), 1e-5, 1e-5)
                seconds, megabytes = cost_of(partial(tw.compile, source, train.X))
                memory, outcome = f"{megabytes:.0f}", verdict(seconds < TARGET_SECONDS and megabytes < TARGET_MB)
            rows.append([name, label, f"{model.sums.cells:,}", f"{seconds:.2f}", memory, outcome])
    method = "`tw.compile(source, data)` on one thread, with its check of the import. Memory is tracemalloc's peak."
    header = ["Data", "Source", "Cells", "Seconds", "MB", f"Under {TARGET_SECONDS:g} s and {TARGET_MB} MB"]
    return [Result("Compiling", method, header, rows)]
