"""Contributions and reasons of deep models: `python -m benchmarks.explaining DATA`."""

import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

import tablewright as tw
from benchmarks.harness import Result, best_seconds, verdict
from benchmarks.models import training_rows

_SET, _ROWS = "taiwan_credit", 200
_MODELS = {
    "30 trees of 255 leaves": {"n_estimators": 30, "num_leaves": 255},
    "The default": {},
    "A forest of 30 trees of 1,000 leaves": {
        "boosting_type": "rf",
        "n_estimators": 30,
        "num_leaves": 1000,
        "min_child_samples": 2,
        "colsample_bytree": 0.5,
    },
}


def _megabytes(card: tw.Model) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        card.save(saved := Path(folder) / "card.json")
        source = tw.export_c(card, folder, outputs=["points", "reasons"])
        return [path.stat().st_size / 1e6 for path in (saved, source)]


def _first_row(model: tw.Model, row: np.ndarray) -> tuple[float, float]:
    """Seconds and megabytes, on a copy that has planned nothing yet."""
    start = time.process_time()
    replace(model).contributions(row, 1)
    seconds = time.process_time() - start
    tracemalloc.start()
    replace(model).contributions(row, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def measure(data: Path) -> list[Result]:
    frame, y = training_rows(data, _SET)
    X, rows = frame.to_numpy(np.float64), []
    for name, settings in _MODELS.items():
        source = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **settings).fit(X, y)
        model = tw.compile(source, X)
        model.contributions(X[:1], 1)  # loads the kernels
        seconds, peak = _first_row(model, X[:1])
        theirs = partial(source.booster_.predict, pred_contrib=True, num_threads=1)
        ratios = [
            best_seconds(partial(theirs, X[:n])) / best_seconds(partial(model.contributions, X[:n], 1))
            for n in (1, _ROWS)
        ]
        sizes = _megabytes(tw.scorecard(model, X[:2000]))
        met = seconds < 1 and peak < 300 and min(ratios) >= 1 and (bool(settings) or max(sizes) < 10)
        figures = [f"{seconds:.2f}", f"{peak:.0f}", *(f"{r:.1f}x" for r in ratios), *(f"{s:.1f}" for s in sizes)]
        rows.append([name, *figures, verdict(met)])
    method = (
        f"LightGBM on {_SET}, one thread. The first row includes planning. Ratios are LightGBM's `pred_contrib` time "
        "over ours. The card has reasons."
    )
    header = ["Model", "First row, s", "MB", "One row", f"{_ROWS} rows", "Card, MB", "Its C, MB", "Targets"]
    return [Result("Contributions of deep models", method, header, rows)]


if __name__ == "__main__":
    print("\n".join(result.markdown() for result in measure(Path(sys.argv[1]))))
