"""What `simplify` costs, and how long and how large the report is."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xgboost

import tablewright as tw
from benchmarks.harness import Result, load_set, verdict

_TARGET_SET, _MOST_EXTRA_LOSS = "adult", 0.02
_MOST_SECONDS, _MOST_BYTES = 10, 5_000_000
_ESTIMATORS = {"logistic": xgboost.XGBClassifier, "squared_error": xgboost.XGBRegressor}


def measure(data: Path) -> list[Result]:
    return [_simplifying(data), _reporting()]


def _simplifying(data: Path) -> Result:
    rows = []
    for name in (_TARGET_SET, "spambase", "california", "taiwan_credit"):
        whole = load_set(data, name)
        for column in whole.X.select_dtypes(exclude="number"):
            whole.X[column] = whole.X[column].astype("category")
        train, test = whole.split()
        source = _ESTIMATORS[whole.objective](n_jobs=1, enable_categorical=True).fit(train.X, train.y)
        parent, start = tw.compile(source, train.X), time.perf_counter()
        simple = tw.simplify(parent, train.X, max_order=2, max_cells=2000, held_out=(test.X, test.y))
        seconds = time.perf_counter() - start
        before, after = (float(simple.record.settings[f"simplify_{key}"] or 0) for key in ("parent_loss", "loss"))
        met = after <= (1 + _MOST_EXTRA_LOSS) * before and simple.sums.cells <= 2000
        sizes = [f"{len(simple.tables)}", f"{simple.sums.cells:,}"]
        losses = [f"{before:.4f}", f"{after:.4f}", f"{after / before - 1:+.1%}"]
        rows.append([name, *sizes, *losses, f"{seconds:.1f}", verdict(met) if name == _TARGET_SET else ""])
    return Result(
        "Simplifying",
        "A default XGBoost model (100 trees of depth 6) in 2,000 cells of order 2. The loss is log loss or mean "
        f"squared error on the test fifth. The target is at most {_MOST_EXTRA_LOSS:.0%} more loss on {_TARGET_SET}.",
        ["Data", "Tables", "Cells", "XGBoost's loss", "Simplified", "Change", "Seconds", "Target"],
        rows,
    )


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


def _reporting() -> Result:
    X, y = wide_rows(25_000)
    training, held_out = (X[:20_000], y[:20_000]), (X[20_000:], y[20_000:])
    rows = []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        for depth in (6, 3):
            source = xgboost.XGBClassifier(max_depth=depth, n_jobs=1, enable_categorical=True).fit(*training)
            name, model = f"XGBoost, 100 trees of depth {depth}", tw.compile(source, training[0])
            start = time.perf_counter()
            tw.report(model, path, *training, held_out=held_out)
            seconds, size = time.perf_counter() - start, path.stat().st_size
            met = seconds < _MOST_SECONDS and size < _MOST_BYTES
            charts = path.read_text(encoding="utf-8").count("<figure>")
            rows.append([name, f"{charts}", f"{seconds:.1f}", f"{size / 1e6:.1f}", verdict(met)])
    return Result(
        "The report",
        "100 synthetic features, 20,000 training rows and 5,000 held out. The target is under 10 s and 5 MB.",
        ["Model", "Charts", "Seconds", "MB", "Target"],
        rows,
    )
