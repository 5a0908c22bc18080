"""The command line as a user meets it: a new process each time, from file to file."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, span
from benchmarks.models import TUNED_SETS, scoring_rows, training_rows, xgboost_model

ROWS = 100_000
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
# A child starts with its parent's peak of memory, so each command is started from a small process.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_PEER = """
import sys, polars, xgboost
model, data, output = sys.argv[1:]
frame = polars.read_csv(data, infer_schema_length=1000) if data.endswith(".csv") else polars.read_parquet(data)
scores = polars.DataFrame({"prediction": xgboost.Booster(model_file=model).inplace_predict(frame.to_numpy())})
scores.write_csv(output) if output.endswith(".csv") else scores.write_parquet(output)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(data: Path) -> list[Result]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in TUNED_SETS:
            (booster := xgboost_model(data, name, 500, 3)).save_model(folder / f"{name}.ubj")
            tw.compile(booster, training_rows(data, name)[0]).save(folder / f"{name}.json")
        return _from_file_to_file(data, folder, _start_up(data, folder))


def command_cost(*arguments: object, repeats: int = 1) -> Cost:
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    runs = [subprocess.check_output(command, env=environment | _ONE_THREAD).split() for _ in range(repeats)]
    return min(
        Cost(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)) for seconds, peak in runs
    )


def _score(model: Path, rows: Path, repeats: int) -> Cost:
    return command_cost(
        "-m", "tablewright", "score", model, rows, "-o", rows.with_stem("ours"), "-j", 1, repeats=repeats
    )


def _start_up(data: Path, folder: Path) -> str:
    name = TUNED_SETS[-1]
    scoring_rows(data, name, 1_000).to_csv(rows := folder / "few.csv", index=False)
    helping = command_cost("-m", "tablewright", "--help", repeats=3).seconds
    scoring = _score(folder / f"{name}.json", rows, repeats=3).seconds
    at_most("Seconds of --help", helping, 0.3)
    at_most("Seconds to score 1,000 rows", scoring, 1.5)
    return f"`--help` takes {helping:.2f} s, and `score` {scoring:.1f} s on 1,000 rows."


def _from_file_to_file(data: Path, folder: Path, start_up: str) -> list[Result]:
    lines, largest, leads = [], [], []
    for name in TUNED_SETS:
        frame = pl.from_pandas(scoring_rows(data, name, 10 * ROWS))
        for kind in ("csv", "parquet"):
            rows, read, costs = folder / f"rows.{kind}", getattr(pl, f"read_{kind}"), []
            for n_rows in (ROWS, 10 * ROWS):
                getattr(frame.head(n_rows), f"write_{kind}")(rows)
                costs.append(_score(folder / f"{name}.json", rows, repeats=1))
            peer = command_cost("-c", _PEER, folder / f"{name}.ubj", rows, rows.with_stem("theirs"))
            ours, theirs = (read(rows.with_stem(stem))["prediction"] for stem in ("ours", "theirs"))
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)  # XGBoost adds in float32
            small, large = costs
            slower, larger, lead = large.seconds / small.seconds, large.megabytes / small.megabytes, peer[0] / large[0]
            shown = (f"{cost.seconds:.1f} s, {cost.megabytes:,.0f} MB" for cost in (small, large, peer))
            at_most(f"Growth of score on ten times the rows, {name} {kind}", max(slower, larger), 12)
            at_least(f"score against a script, {name} {kind}", lead, 2)
            lines.append((name, kind, *shown))
            largest.append(large)
            leads.append(lead)
    seconds, megabytes = zip(*largest, strict=True)
    summary = (
        f"{start_up} A million rows of {' or '.join(TUNED_SETS)}, from CSV or Parquet to the same, take "
        f"{span(seconds, '{:.1f}')} s and at most {max(megabytes):,.0f} MB, start-up included. That is {span(leads)} "
        "as fast as a script of polars and XGBoost, with the same 500 trees of depth 3."
    )
    header = ("Data", "Format", f"{ROWS:,} rows", f"{10 * ROWS:,} rows", "The script")
    return [Result("The command line", summary), Result("Scoring a file", "By set.", header, lines, on_page=False)]
