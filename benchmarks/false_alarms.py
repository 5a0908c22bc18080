"""How often `evaluate` raises an alert when nothing is wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_most, load_set

_SEGMENTS = {"taiwan_credit": "EDUCATION", "bemtpl97_freq": "coverage", "fremtpl2_sev": "Area"}
_RUNS, _MODELS = 20, 2


def measure(data: Path) -> list[Result]:
    cases = [*((name, _default) for name in _SEGMENTS), ("taiwan_credit", _imported)]
    rates = np.array([_alarm_rates(load_set(data, name), fit, _SEGMENTS[name]) for name, fit in cases])
    at_most("The worst rate of false alarms", rates.max(), 0.05)
    few, by_month, by_segment = np.rint(_RUNS * rates.sum(axis=0)).astype(int)
    summary = (
        f"Of {_RUNS * len(cases)} runs with nothing wrong, {few} raised an alert on 200 rows, {by_month} on 5,000 rows "
        f"by month, and {by_segment} on 5,000 by segment. The models are our defaults on {', '.join(_SEGMENTS)}, and "
        "XGBoost on the first. They are trained on up to 10,000 rows of a random half, and judged on the other half."
    )
    return [Result("False alarms", summary)]


def _alarm_rates(whole: DataSet, fit: Callable[[DataSet], Any], segment: str) -> list[float]:
    rng, alarms = np.random.default_rng(0), []
    for _ in range(_MODELS):
        training, fresh = np.array_split(rng.permutation(len(whole.y)), 2)
        model = fit(whole.take(training[:10_000]))
        for _ in range(_RUNS // _MODELS):
            alarms.append([])
            for n_rows, by in ((200, None), (5000, "month"), (5000, segment)):
                rows = whole.take(rng.permutation(fresh)[:n_rows])
                X = rows.X.assign(month=rng.integers(1, 13, len(rows.y)))
                result = tw.evaluate(model, X, rows.y, exposure=rows.exposure, sample_weight=rows.weight, by=by)
                alarms[-1].append(bool(result.alerts))
    return np.mean(alarms, axis=0).tolist()


def _default(rows: DataSet) -> Any:
    estimator = (
        tw.TableClassifier(n_jobs=1) if rows.objective == "logistic" else tw.TableRegressor(rows.objective, n_jobs=1)
    )
    return estimator.fit(rows.X, rows.y, rows.weight, rows.exposure)


def _imported(rows: DataSet) -> Any:
    return tw.compile(xgboost.XGBClassifier(max_depth=3, learning_rate=0.1, n_jobs=1).fit(rows.X, rows.y), rows.X)
