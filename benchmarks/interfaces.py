"""Scoring in its other forms: contributions, CatBoost models, trained models, data frames and threads."""

from functools import partial
from pathlib import Path

import catboost
import numpy as np
import polars as pl
import xgboost
from interpret.glassbox import ExplainableBoostingRegressor
from t_boost.sklearn import TBoostRegressor

import tablewright as tw
from benchmarks.compiled import our_library
from benchmarks.harness import Result, best_seconds, geometric_mean, verdict
from benchmarks.models import OTHER_SETS, SHAPES, TUNED_SETS, scoring_rows, training_rows, xgboost_model
from benchmarks.scoring import FEW, MANY, SETS, per_row

_ROWS = 100_000
_SMALL_TRAINING = 1_500  # t-boost and EBM take minutes on a whole set


def _contributions(data: Path) -> Result:
    rows = []
    for shape, target in zip(SHAPES, (300, 200, 20), strict=True):
        in_python, in_c = [], []
        for name in SETS:
            booster, frame = xgboost_model(data, name, *shape), scoring_rows(data, name, 10 * FEW)
            model = tw.compile(booster, data=training_rows(data, name)[0])
            matrix = np.ascontiguousarray(model.encode(frame))
            base, expected = model.contributions(matrix)
            few = xgboost.DMatrix(frame[:300], enable_categorical=True, nthread=1)
            totals = base + expected[:300].sum(axis=1)
            peer = per_row(lambda b=booster, few=few: b.predict(few, pred_contribs=True).sum(axis=1), totals, 1e-4)
            in_python.append(peer / per_row(lambda m=model, x=matrix: m.contributions(x, 1).values, expected))
            library = our_library(model, "contributions")
            in_c.append(peer / per_row(partial(library.call, "batch", matrix, np.empty_like(expected)), expected))
        figures = [(geometric_mean(ratios), min(ratios)) for ratios in (in_python, in_c)]
        cells = [f"{mean:,.0f}x (least {least:,.0f}x)" for mean, least in figures]
        rows.append([f"{shape[0]} x {shape[1]}", *cells, f"{target}x {verdict(min(figures)[0] >= target)}"])
    method = (
        "Per row, against XGBoost's `pred_contribs` on one thread; geometric mean over the same sets. We explain "
        "10,000 rows and XGBoost 300. The two define a feature's share differently, so their totals are checked equal."
    )
    return Result("Contributions", method, ["Model", "Python", "C", "Target"], rows)


def _catboost(data: Path) -> Result:
    rows = []
    for name in TUNED_SETS:
        X, y = training_rows(data, name)
        matrix = np.ascontiguousarray(scoring_rows(data, name, _ROWS))
        columns = np.asfortranarray(matrix, np.float32)
        for trees, depth in ((500, 3), (1000, 6)):
            source = catboost.CatBoostRegressor(
                trees, depth=depth, thread_count=1, verbose=0, allow_writing_files=False
            )
            model = tw.compile(source.fit(X.to_numpy()[:5000], y[:5000]))
            expected = model.predict(matrix)
            peer = per_row(partial(source.predict, catboost.Pool(columns), thread_count=1), expected)
            ours = per_row(partial(our_library(model).call, "batch", matrix, np.empty(_ROWS)), expected)
            rows.append(
                [
                    name,
                    f"{trees} x {depth}",
                    f"{ours:.0f}",
                    f"{peer:.0f}",
                    f"{peer / ours:.1f}x",
                    verdict(peer >= 2 * ours),
                ]
            )
    method = (
        "Nanoseconds per row on 100,000 rows, one thread. CatBoost gets its best input, a column-major float32 Pool."
    )
    return Result("CatBoost models in C", method, ["Set", "Model", "Our C", "CatBoost", "Ratio", "Target of 2x"], rows)


def _trained(data: Path) -> Result:
    rows = []
    for name in ("california", "adult"):
        X, y = (part[:_SMALL_TRAINING] for part in training_rows(data, name))
        frame, times = scoring_rows(data, name, _ROWS), []
        texts = X.select_dtypes("category").columns.tolist()
        t_boost = TBoostRegressor(n_jobs=1, categorical_features=texts or None)
        for estimator in (tw.TableRegressor(n_jobs=1), t_boost, ExplainableBoostingRegressor(n_jobs=1)):
            predict = partial(estimator.fit(X, y).predict, frame)
            times.append(per_row(predict, predict()))
        ratio = min(times[1:]) / times[0]
        rows.append([name, *(f"{own:,.0f}" for own in times), f"{ratio:.1f}x", verdict(ratio >= 10)])
    method = (
        f"Nanoseconds per row of `predict` on a pandas frame of 100,000 rows, one thread. Each library scores its own "
        f"default regression model, trained on the same {_SMALL_TRAINING:,} rows, so the results differ."
    )
    return Result(
        "Trained models", method, ["Set", "Ours", "t-boost", "EBM", "Against the faster", "Target of 10x"], rows
    )


def _frames(data: Path) -> Result:
    rows = []
    for name in OTHER_SETS:
        model = tw.compile(xgboost_model(data, name, 500, 3))
        for n_rows in (1, FEW, MANY):
            categories = scoring_rows(data, name, n_rows)
            text = categories.astype(dict.fromkeys(categories.select_dtypes("category"), "str"))
            matrix = np.ascontiguousarray(model.encode(categories))
            inputs, expected = (matrix, categories, text, pl.from_pandas(text)), model.predict(matrix)
            base, *frames = (per_row(partial(model.predict, own, 1), expected) for own in inputs)
            rows.append(
                [name, f"{n_rows:,}", *(f"{own / base:.1f}x" for own in frames), verdict(max(frames) <= 3 * base)]
            )
    method = (
        "Time of `model.predict` on a frame with text columns, over its time on a matrix of codes. 500 x 3, one thread."
    )
    return Result(
        "Data frames", method, ["Set", "Rows", "pandas categories", "pandas text", "polars text", "At most 3x"], rows
    )


def _threads(data: Path) -> Result:
    rows = []
    for name in SETS:
        speed_ups = []
        for shape in SHAPES:
            model = tw.compile(xgboost_model(data, name, *shape))
            matrix = np.ascontiguousarray(model.encode(scoring_rows(data, name, MANY)))
            assert np.array_equal(model.predict(matrix, 1), model.predict(matrix, 2))
            one, two = (best_seconds(partial(model.predict, matrix, n_jobs), 0.4) for n_jobs in (1, 2))
            speed_ups.append(one / two)
        rows.append([name, *(f"{own:.2f}x" for own in speed_ups), verdict(geometric_mean(speed_ups) >= 1.8)])
    header = ["Set", *(f"{trees} x {depth}" for trees, depth in SHAPES), "Target of 1.8x"]
    return Result("Two threads", "`model.predict` on a million rows, two threads against one.", header, rows)


def measure(data: Path) -> list[Result]:
    return [part(data) for part in (_contributions, _catboost, _trained, _frames, _threads)]
