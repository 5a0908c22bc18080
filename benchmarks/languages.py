"""One row in Python, JavaScript, Java and PMML, against m2cgen and JPMML's own conversion.

`python -m benchmarks.languages DATA [SET] [DEPTH]` is the quick mode: one model.
"""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from time import process_time
from timeit import repeat

import m2cgen
import numpy as np
import xgboost
from sklearn2pmml import sklearn2pmml

import tablewright as tw
from benchmarks.harness import Result, verdict
from benchmarks.models import TUNED_SETS, scoring_rows, training_rows
from tablewright.verification.row_runners import jpmml_jars

_ROWS, _SECONDS = 2000, 2.0
_SHAPES = {3: 500, 6: 100}  # trees, by depth. The targets are for the first
_TARGETS = {"Python": 3, "JavaScript": 3, "Java": 3, "PMML": 1}
_OTHER_SET = "bemtpl97_freq"  # not used while tuning; m2cgen takes no labels, so they are codes here


def measure(data: Path) -> list[Result]:
    models = [*((name, 3) for name in (*TUNED_SETS, _OTHER_SET)), (TUNED_SETS[0], 6)]
    return [_result([row for name, depth in models for row in _compare(data, name, depth)])]


def _result(rows: list[list[str]]) -> Result:
    method = (
        "Microseconds for one row of an XGBoost model, the best pass over 2,000 different rows (100 in PMML) after "
        "warming up. Ours takes a row by name and checks it; m2cgen's takes an array, and its Java is run "
        "with the flag that lets its huge methods be compiled. PMML is against "
        "sklearn2pmml's file, both on JPMML's evaluator. "
        f"Importing the Python module of a card takes {_import_milliseconds():.0f} ms with no cached bytecode."
    )
    header = ["Set", "Trees, depth", "Target", "Ours", "Peer", "Ratio", "Goal"]
    return Result("Python, JavaScript, Java and PMML", method, header, rows)


def _compare(data: Path, name: str, depth: int) -> list[list[str]]:
    def coded(frame):
        return frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column).astype(float)

    X, y = training_rows(data, name)
    settings = {"n_estimators": _SHAPES[depth], "max_depth": depth, "learning_rate": 0.1, "n_jobs": 1}
    source = xgboost.XGBRegressor(**settings, base_score=0.5).fit(coded(X), y)
    model, rows = tw.compile(source), coded(scoring_rows(data, name, _ROWS))
    with TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(Path(__file__).with_name("timers"), Path(scratch, "timers")))
        for suffix in ("py", "js", "java", "pmml"):
            tw.export(model, folder / f"Ours.{suffix}")
        _write_peers(source, folder)
        np.savetxt(folder / "rows.csv", rows, delimiter=",")

        def printed(*command: str) -> list[list[float]]:
            text = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
            return [list(map(float, line.split())) for line in text.splitlines()]

        class_path = os.pathsep.join([".", *map(str, jpmml_jars())])
        printed("javac", "-cp", class_path, "Timer.java")
        found = {
            "Python": [
                _in_python(run_path(str(folder / "Ours.py"))["predict"], rows.to_dict("records")),
                _in_python(run_path(str(folder / "Peer.py"))["score"], rows.to_numpy().tolist()),
            ],
            "JavaScript": printed("node", "timer.mjs", str(_SECONDS)),
            "Java": printed("java", "-XX:-DontCompileHugeMethods", "-cp", class_path, "Timer", "java", str(_SECONDS)),
            "PMML": printed("java", "-cp", class_path, "Timer", "pmml", str(_SECONDS)),
        }
    lines = []
    for target, ((ours, our_mean), (peer, peer_mean)) in found.items():
        # m2cgen compares doubles where XGBoost compares floats, so a few of its rows take another leaf.
        assert math.isclose(our_mean, peer_mean, rel_tol=0.05), (target, our_mean, peer_mean)
        goal = f"{_TARGETS[target]}x: {verdict(peer / ours >= _TARGETS[target])}" if depth == 3 else ""
        shape = f"{_SHAPES[depth]}, {depth}"
        lines.append([name, shape, target, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x", goal])
    return lines


def _write_peers(source: xgboost.XGBRegressor, folder: Path) -> None:
    sys.setrecursionlimit(10_000)  # m2cgen nests a sum for each tree
    (folder / "Peer.py").write_text(m2cgen.export_to_python(source))
    (folder / "Peer.js").write_text("export " + m2cgen.export_to_javascript(source))
    (folder / "Peer.java").write_text(m2cgen.export_to_java(source, class_name="Peer"))
    (folder / "package.json").write_text('{"type": "module"}')
    sklearn2pmml(source, str(folder / "Peer.pmml"))


def _in_python(score, rows: list) -> list[float]:
    passes = repeat(lambda: sum(map(score, rows)), timer=process_time, number=1, repeat=10)
    return [1e6 * min(passes) / len(rows), np.mean([*map(score, rows)])]


def _import_milliseconds() -> float:
    loans = tw.read_labelled(Path(__file__).parents[1] / "fixtures" / "loan_book.csv", "default")
    card = tw.scorecard(tw.TableClassifier(rules="scorecard").fit(loans.X, loans.y), data=loans.X, integer=True)
    script = "import time; start = time.perf_counter(); import card; print(time.perf_counter() - start)"
    with TemporaryDirectory() as folder:
        tw.export(card, Path(folder, "card.py"), outputs=["prediction", "points", "reasons"])
        command = [sys.executable, "-S", "-B", "-c", script]
        return 1e3 * min(float(subprocess.check_output(command, cwd=folder)) for _ in range(5))


if __name__ == "__main__":
    given = dict(enumerate(sys.argv))
    print(_result(_compare(Path(given[1]), given.get(2, TUNED_SETS[0]), int(given.get(3, 3)))).markdown())
