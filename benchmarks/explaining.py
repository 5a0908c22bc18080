"""Contributions against the source library's own, with the time to build their tables counted."""

import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, geometric_mean, span
from benchmarks.models import scoring_rows, training_rows, xgboost_model

SETS = ("give_me_some_credit", "hmeq", "bike")
ROWS = 1000
_XGBOOST_TARGETS = {(500, 2): 300, (500, 3): 200, (100, 6): 20}
_LIGHTGBM = {
    "30 trees of 255 leaves": {"n_estimators": 30, "num_leaves": 255},
    "default": {},
    "30 trees of 1,000 leaves, as a forest": {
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


class Figures(NamedTuple):
    """The seconds of the first row, and how many times faster than the library."""

    first_row: float
    first_call: float
    later_call: float
    later_row: float


def _against(model: tw.Model, rows: np.ndarray, theirs: Callable[[int], np.ndarray]) -> Figures:
    """`theirs` explains that many of the rows. `replace` gives a copy of the model that has built nothing yet."""
    base, values = model.contributions(rows, 1)
    found = []
    peer = best_seconds(lambda: found.append(theirs(ROWS)), 0)
    np.testing.assert_allclose(base + values.sum(axis=1), found[0].sum(axis=1), rtol=1e-4, atol=1e-4)
    first_row, first_call = (
        best_seconds(lambda n=n: replace(model).contributions(rows[:n], 1), 0.1) for n in (1, ROWS)
    )
    later_row, later_call = (best_seconds(partial(model.contributions, rows[:n], 1), 0.1) for n in (1, ROWS))
    return Figures(first_row, peer / first_call, peer / later_call, best_seconds(partial(theirs, 1), 0.1) / later_row)


def _of_xgboost(data: Path, name: str, shape: tuple[int, int]) -> Figures:
    booster, frame = xgboost_model(data, name, *shape), scoring_rows(data, name, ROWS)
    model = tw.compile(booster, data=training_rows(data, name)[0])
    matrices = {n: xgboost.DMatrix(frame[:n], enable_categorical=True, nthread=1) for n in (1, ROWS)}
    return _against(model, model.encode(frame), lambda n: booster.predict(matrices[n], pred_contribs=True))


def _of_lightgbm(data: Path, name: str, label: str) -> Figures:
    frame, y = training_rows(data, name)
    source = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **_LIGHTGBM[label]).fit(frame, y)
    model = tw.compile(source, frame)
    rows = np.ascontiguousarray(model.encode(frame[:ROWS]))
    model.contributions(rows[:1], 1)  # loads the kernels
    tracemalloc.start()
    replace(model).contributions(rows[:1], 1)
    at_most(f"MB for the first row, {name}, {label}", tracemalloc.get_traced_memory()[1] / 1e6, 300)
    tracemalloc.stop()
    if label == "default":
        at_most(
            f"MB of a card with reasons or of its C, {name}", max(_megabytes(tw.scorecard(model, frame[:2000]))), 10
        )
    averaged = source.n_estimators if source.boosting_type == "rf" else 1  # LightGBM explains a forest's sum
    explain = partial(source.booster_.predict, pred_contrib=True, num_threads=1)
    return _against(model, rows, lambda n: explain(rows[:n]) / averaged)


def _row(label: str, by_set: list[Figures], target: float) -> list[str]:
    seconds, *ratios = zip(*by_set, strict=True)
    at_most(f"Seconds for the first row, {label}", max(seconds), 1)
    at_least(f"Later calls, {label}", geometric_mean(ratios[1]), target)
    at_least(f"Later single rows on the worst set, {label}", min(ratios[2]), 1)
    return [
        label,
        span(seconds, "{:.2f}"),
        *(span(ratio, "{:,.1f}x" if min(ratio) < 10 else "{:,.0f}x") for ratio in ratios),
    ]


def measure(data: Path) -> list[Result]:
    rows = [
        _row("XGBoost, {} x {}".format(*shape), [_of_xgboost(data, name, shape) for name in SETS], target)
        for shape, target in _XGBOOST_TARGETS.items()
    ]
    rows += [
        _row(f"LightGBM, {label}", [_of_lightgbm(data, name, label) for name in SETS[:2]], 1) for label in _LIGHTGBM
    ]
    method = (
        f"Times faster than the library's own contributions, from the worst to the best of {', '.join(SETS)} (the "
        "first two for LightGBM), none of which was used in tuning. A model's first call builds its tables, so "
        "its very first row is slower than the library's. The two define a feature's share differently, so their "
        "totals are checked equal."
    )
    header = ["Model", "First row, s", f"First {ROWS:,} rows", f"Later {ROWS:,}", "Later single row"]
    return [Result("Contributions", method, header, rows)]
