"""The speed of `evaluate` against optbinning's `ScorecardMonitoring`."""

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
from optbinning import BinningProcess, Scorecard
from optbinning.scorecard import ScorecardMonitoring
from sklearn.linear_model import LogisticRegression

import tablewright as tw
from benchmarks.harness import Result, at_least, load_set, span

# A process's own high-water mark, since a child's resource usage starts from its parent's.
_PEAK = """
import sys, tablewright as tw
tw.evaluate(*sys.argv[1:], target="y", by="date")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(data: Path) -> list[Result]:
    return [speed(data, 1_000_000)]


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
    times = []
    for name, model in {
        "optbinning's card, imported": tw.compile(peer, train.X),
        "Our default model as a card, with reasons": tw.scorecard(default, train.X, cutoff=520),
    }.items():
        tw.evaluate(model, frame[:1000], year.y[:1000], by="date")
        ours = _seconds(lambda model=model: tw.evaluate(model, frame, year.y, by="date"))  # type: ignore[misc]
        at_least(f"evaluate against optbinning, {name}", theirs / ours, 3)
        times.append(ours)
    peaks = [_peak_megabytes(default.model_, frame.assign(y=year.y)[:n]) for n in (n_rows // 2, n_rows)]
    summary = (
        f"On {n_rows:,} rows resampled from taiwan_credit, in twelve months, `evaluate` takes {times[0]:.1f} CPU "
        f"seconds for optbinning's card, and {times[1]:.1f} for our default model as a card with reasons. That is "
        f"{span([theirs / ours for ours in times])} as fast as optbinning's `ScorecardMonitoring` of each "
        f"month. From Parquet the process peaks at {peaks[1]:,.0f} MB, and at {peaks[0]:,.0f} MB on half the rows."
    )
    return Result("Monitoring", summary)


def _seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))


def _peak_megabytes(model: Any, frame: pd.DataFrame) -> float:
    with TemporaryDirectory() as folder:
        model.save(saved := f"{folder}/model.json")
        frame.to_parquet(file := f"{folder}/rows.parquet", row_group_size=100_000)
        return int(subprocess.check_output([sys.executable, "-c", _PEAK, saved, file])) / 1024
