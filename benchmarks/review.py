"""How long and how large the report of a wide model is."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xgboost

import tablewright as tw
from benchmarks.harness import Result, at_most, span


def wide_rows(n_rows: int, n_features: int = 100) -> tuple[pd.DataFrame, np.ndarray]:
    """Synthetic: every feature matters, a tenth are text, and forty pairs interact."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, n_features))
    raw = np.sin(numbers * rng.uniform(0.5, 2, n_features)) @ rng.uniform(0.1, 0.5, n_features)
    raw += 0.4 * np.tanh(numbers[:, :40] * numbers[:, 10:50]).sum(axis=1)
    X = pd.DataFrame(numbers).add_prefix("feature_")
    for name in X.columns[::10]:
        X[name] = pd.qcut(X[name], 12, labels=[f"label {number}" for number in range(12)]).cat.as_unordered()
    return X, (raw + rng.logistic(size=n_rows) > 0).astype(int)


def measure(data: Path) -> list[Result]:
    X, y = wide_rows(25_000)
    training, held_out = (X[:20_000], y[:20_000]), (X[20_000:], y[20_000:])
    times, sizes = [], []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        for depth in (6, 3):
            source = xgboost.XGBClassifier(max_depth=depth, n_jobs=1, enable_categorical=True).fit(*training)
            model = tw.compile(source, training[0])
            start = time.perf_counter()
            tw.report(model, path, *training, held_out=held_out)
            times.append(time.perf_counter() - start)
            sizes.append(path.stat().st_size / 1e6)
    at_most("Seconds for a report", max(times), 10)
    at_most("MB of a report", max(sizes), 5)
    summary = (
        f"For 100 trees of depth 3 or 6 on 100 synthetic features and 25,000 rows, it takes {span(times, '{:.1f}')} s "
        f"and has {span(sizes, '{:.1f}')} MB."
    )
    return [Result("A large report", summary)]
