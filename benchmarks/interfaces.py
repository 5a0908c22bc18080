"""Scoring in its other forms: CatBoost models, trained models and threads."""

from functools import partial
from pathlib import Path

import catboost
import numpy as np
from interpret.glassbox import ExplainableBoostingRegressor
from t_boost.sklearn import TBoostRegressor

import tablewright as tw
from benchmarks.harness import Result, at_least, best_seconds, span
from benchmarks.models import scoring_rows, training_rows, xgboost_model

SETS = ("california", "taiwan_credit")
_ROWS = 100_000
_SMALL_TRAINING = 1_000  # t-boost and EBM take minutes on a whole set


def _against_catboost(data: Path, name: str, trees: int, depth: int) -> float:
    X, y = training_rows(data, name)
    columns = np.asfortranarray(scoring_rows(data, name, _ROWS), np.float32)
    source = catboost.CatBoostRegressor(trees, depth=depth, thread_count=1, verbose=0, allow_writing_files=False)
    model = tw.compile(source.fit(X.to_numpy()[:5000], y[:5000]))
    ours, theirs = partial(model.predict, columns, 1), partial(source.predict, catboost.Pool(columns), thread_count=1)
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-12, atol=1e-12)
    ratio = best_seconds(theirs) / best_seconds(ours)
    at_least(f"Against CatBoost, {name} {trees} x {depth}", ratio, 2)
    return ratio


def _against_table_models(data: Path, name: str) -> float:
    X, y = (part[:_SMALL_TRAINING] for part in training_rows(data, name))
    frame, texts = scoring_rows(data, name, _ROWS), X.select_dtypes("category").columns.tolist()
    t_boost = TBoostRegressor(n_jobs=1, categorical_features=texts or None)
    ours, *peers = (
        best_seconds(partial(estimator.fit(X, y).predict, frame), 0.5)
        for estimator in (tw.TableRegressor(n_jobs=1), t_boost, ExplainableBoostingRegressor(n_jobs=1, outer_bags=2))
    )
    at_least(f"Against t-boost and EBM, {name}", min(peers) / ours, 10)
    return min(peers) / ours


def _two_threads(data: Path, name: str, shape: tuple[int, int]) -> float:
    model = tw.compile(xgboost_model(data, name, *shape))
    matrix = np.ascontiguousarray(model.encode(scoring_rows(data, name, 10 * _ROWS)))
    assert np.array_equal(model.predict(matrix, 1), model.predict(matrix, 2))
    one, two = (best_seconds(partial(model.predict, matrix, n_jobs)) for n_jobs in (1, 2))
    at_least(f"Two threads, {name} {shape}", one / two, 1.8)
    return one / two


def measure(data: Path) -> list[Result]:
    shallow, deep = ([_against_catboost(data, name, *shape) for name in SETS] for shape in ((500, 3), (1000, 6)))
    trained = [_against_table_models(data, name) for name in ("california", "adult")]
    threads = [_two_threads(data, name, shape) for name in SETS for shape in ((500, 2), (100, 6))]
    summary = (
        f"On {_ROWS:,} rows of {' and '.join(SETS)}, in float32 columns, `predict` is {span(shallow)} as fast as "
        f"CatBoost's own at 500 x 3, and {span(deep)} at 1,000 x 6. On a pandas frame of california or adult, our "
        f"default model scores {span(trained)} as fast as the faster of t-boost's and EBM's (of two bags), each "
        f"trained on {_SMALL_TRAINING:,} rows. On a million rows, two threads are {span(threads)} as fast as one."
    )
    return [Result("Other models, and threads", summary)]
