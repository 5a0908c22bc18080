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
from benchmarks.harness import Result, at_least, at_most, span
from benchmarks.models import scoring_rows, training_rows
from tablewright.verification.row_runners import jpmml_jars

_ROWS, _SECONDS = 2000, 1.0
_SHAPES = {3: 500, 6: 100}  # trees, by depth. The targets are for the first
_TARGETS = {"Python": 3, "JavaScript": 3, "Java": 3, "PMML": 1}
_SETS = ("california", "taiwan_credit", "bike")  # m2cgen takes no labels or blanks


def measure(data: Path) -> list[Result]:
    shallow, deep = [_compare(data, name, 3) for name in _SETS], _compare(data, _SETS[-1], 6)
    rows = []
    for language in _TARGETS:
        times, ratios = zip(*(found[language] for found in shallow), strict=True)
        rows.append(
            [
                language,
                span(times, "{:.1f}"),
                span(ratios),
                f"{deep[language][0]:.1f}",
                f"{deep[language][1]:.1f}x",
            ]
        )
    method = (
        f"One row of an XGBoost model, after warming up, on {', '.join(_SETS)}; at depth 6 on the last, which "
        "was not used in tuning. The peer is m2cgen, which takes an array where ours takes a row by name and checks "
        "it. The JVM may compile its huge methods. For PMML the peer is sklearn2pmml's file, both on JPMML."
    )
    at_most("Milliseconds to import a card's Python module", _import_milliseconds(), 50)
    header = ["Export", "500 x 3, µs", "Against the peer", "100 x 6, µs", "Against the peer"]
    return [Result("Python, JavaScript, Java and PMML", method, header, rows)]


def _compare(data: Path, name: str, depth: int) -> dict[str, tuple[float, float]]:
    """By language, our microseconds and how many times faster that is."""
    X, y = training_rows(data, name)
    settings = {"n_estimators": _SHAPES[depth], "max_depth": depth, "learning_rate": 0.1, "n_jobs": 1}
    source = xgboost.XGBRegressor(**settings, base_score=0.5).fit(X, y)
    model, rows = tw.compile(source), scoring_rows(data, name, _ROWS)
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
    figures = {}
    for target, ((ours, our_mean), (peer, peer_mean)) in found.items():
        # m2cgen compares doubles where XGBoost compares floats, so a few of its rows take another leaf.
        assert math.isclose(our_mean, peer_mean, rel_tol=0.05), (target, our_mean, peer_mean)
        if depth == 3:
            at_least(f"{target}, {name}", peer / ours, _TARGETS[target])
        figures[target] = ours, peer / ours
    return figures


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
    print(_compare(Path(given[1]), given.get(2, _SETS[0]), int(given.get(3, 3))))
