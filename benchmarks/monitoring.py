"""The speed of `evaluate` against optbinning's `ScorecardMonitoring`, and how often its alerts are false.

`python -m benchmarks.monitoring DATA` prints the same, writes nothing, and takes about a minute.
"""

import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from optbinning import BinningProcess, Scorecard
from optbinning.scorecard import ScorecardMonitoring
from sklearn.linear_model import LogisticRegression

import tablewright as tw
from benchmarks.harness import DataSet, Result, load_set, verdict

_LEAST_RATIO, _MOST_FALSE = 3, 0.05
_SEGMENTS = {"taiwan_credit": "EDUCATION", "bemtpl97_freq": "coverage", "fremtpl2_sev": "Area"}
_RUNS, _MODELS = 20, 2
# A process's own high-water mark, since a child's resource usage starts from its parent's.
_PEAK = """
import sys, tablewright as tw
tw.evaluate(*sys.argv[1:], target="y", by="date")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(data: Path) -> list[Result]:
    return [speed(data, 1_000_000), false_alarms(data)]


def speed(data: Path, n_rows: int) -> Result:
    train, test = load_set(data, "taiwan_credit").split()
    names = list(train.X)
    binning = BinningProcess(names, selection_criteria={"iv": {"strategy": "highest", "top": 12}}, max_n_bins=8)
    peer = Scorecard(binning, LogisticRegression(max_iter=1000)).fit(train.X, train.y)
    year, rng = test.resample(n_rows), np.random.default_rng(0)
    for name in (name for name in names if "AMT" in name):  # or there would be few distinct scores to sort
        year.X[name] = rng.permutation(year.X[name].to_numpy())
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 366, n_rows), "D")
    frame, months = year.X.assign(date=dates), [dates.month == month for month in range(1, 13)]
    parts = [(year.X[rows], year.y[rows]) for rows in months]
    theirs = _seconds(lambda: [ScorecardMonitoring(peer).fit(X, y, train.X, train.y) for X, y in parts])
    default = tw.TableClassifier(n_jobs=1).fit(train.X, train.y)
    rows = []
    for name, model in {
        "optbinning's card, imported": tw.compile(peer, train.X),
        "Our default model as a card, with reasons": tw.scorecard(default, train.X, cutoff=520),
    }.items():
        tw.evaluate(model, frame[:1000], year.y[:1000], by="date")
        ours = _seconds(lambda model=model: tw.evaluate(model, frame, year.y, by="date"))  # type: ignore[misc]
        rows.append(
            [name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x", verdict(theirs >= _LEAST_RATIO * ours)]
        )
    peaks = [_peak_megabytes(default.model_, frame.assign(y=year.y)[:n]) for n in (n_rows // 2, n_rows)]
    return Result(
        "Monitoring",
        f"The least CPU seconds of two runs, for {n_rows:,} rows resampled from taiwan_credit, in twelve months. "
        "`evaluate` gives all its "
        "figures in one call. optbinning's `ScorecardMonitoring` is fitted to each month, on its own card of "
        f"12 features. The target is {_LEAST_RATIO}x. From a Parquet file, the whole process peaks at "
        f"{peaks[0]:,.0f} MB on half of these rows and {peaks[1]:,.0f} MB on all.",
        ["Model", "evaluate", "optbinning", "Ratio", "Target"],
        rows,
    )


def _seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))


def _peak_megabytes(model: Any, frame: pd.DataFrame) -> float:
    with TemporaryDirectory() as folder:
        model.save(saved := f"{folder}/model.json")
        frame.to_parquet(file := f"{folder}/rows.parquet", row_group_size=100_000)
        return int(subprocess.check_output([sys.executable, "-c", _PEAK, saved, file])) / 1024


def false_alarms(data: Path) -> Result:
    rows = []
    for name in _SEGMENTS:
        whole = load_set(data, name)
        for model_name, fit in {"default": _default, "XGBoost": _imported}.items():
            if fit is _default or name == "taiwan_credit":
                rates = _alarm_rates(whole, fit, _SEGMENTS[name])
                rows.append([name, model_name, *(f"{rate:.1%}" for rate in rates), verdict(max(rates) <= _MOST_FALSE)])
    return Result(
        "False alarms",
        f"The share of {_RUNS} runs with any alert. The runs share {_MODELS} models, each trained on up to 10,000 rows "
        "of a random half of the data, and draw their rows from the other half. Months are dealt at random, and "
        f"segments are those of a real column. The target is at most {_MOST_FALSE:.0%}.",
        ["Data", "Model", "200 rows", "5,000 by month", "5,000 by segment", "Target"],
        rows,
    )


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


if __name__ == "__main__":
    print(*(result.markdown() for result in measure(Path(sys.argv[1]))), sep="\n")
