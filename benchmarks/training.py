"""The native trainer's accuracy, time and size against t-boost and EBM, and how it scales.

The peers take about an hour, so their figures are recorded here. To measure them again, install `t-boost` and
`interpret-core` and run `python -m benchmarks.training DATA_FOLDER [SET ...]`, which prints lines for `RECORDED`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_least, at_most, geometric_mean, load_set
from tablewright.data.objectives import Objective


class Peers(NamedTuple):
    tboost_loss: float
    tboost_seconds: float
    ebm_loss: float
    ebm_seconds: float
    ebm_cells: int


RECORDED = {  # t-boost 0.9.1 and interpret-core 0.7.8
    "california": Peers(0.1919, 708, 0.2144, 427, 115_033),
    "adult": Peers(0.2707, 93, 0.2710, 456, 40_210),
    "taiwan_credit": Peers(0.4298, 16, 0.4283, 102, 117_891),
    "bike": Peers(6.6013, 106, 7.3154, 219, 28_179),
    "german_credit": Peers(0.5436, 1.6, 0.5492, 22, 19_636),
    "spambase": Peers(0.1184, 16, 0.1136, 251, 688_362),
    "hpc_jobs": Peers(0.4348, 29, 0.4282, 182, 149_732),
    "fremtpl2_sev": Peers(1.5996, 1.6, 1.5398, 36, 30_472),
    "bemtpl97_freq": Peers(0.5429, 26, 0.5424, 146, 43_342),
}
SQL_SETS = ("adult", "taiwan_credit")
LARGE = "fremtpl2_freq"


def measure(data: Path) -> list[Result]:
    first_run = _in_new_process("first_run", data, fresh_cache=True)
    _warm_up()
    return [*_against_peers(data), _scale(data, first_run)]


def _against_peers(data: Path) -> list[Result]:
    rows, ratios, sql_bytes = [], [], {}
    for name, peers in RECORDED.items():
        train, test = _split(data, name)
        model, seconds = _timed(_fit, train)
        loss, cells = _loss(test, model.predict_raw(test.X)), model.sums.cells
        best, fastest = min(peers.tboost_loss, peers.ebm_loss), min(peers.tboost_seconds, peers.ebm_seconds)
        ratios.append((loss / best, fastest / seconds, cells / peers.ebm_cells))
        if name in SQL_SETS:
            sql_bytes[name] = len(tw.export_sql(model, dialect="duckdb", source="data").encode())
        accuracy = [f"{loss:.4f}", f"{best:.4f}", f"{loss / best:.3f}"]
        speed = [f"{seconds:.1f}", f"{fastest:g}", f"{fastest / seconds:.1f}x"]
        rows.append([name, *accuracy, *speed, str(len(model.tables)), f"{cells:,}", f"{peers.ebm_cells:,}"])
    losses, speeds, sizes = zip(*ratios, strict=True)
    loss, speed, size = map(geometric_mean, (losses, speeds, sizes))
    at_most("Loss / better peer's, geometric mean", loss, 0.99)
    at_most("Loss / better peer's, worst set", max(losses), 1.01)
    at_least("Speed-up over the faster peer, geometric mean", speed, 5)
    at_least("Speed-up over the faster peer, worst set", min(speeds), 1)
    at_most("Cells / EBM's, geometric mean", size, 0.25)
    for name, n_bytes in sql_bytes.items():
        at_most(f"MB of SQL for {name}", n_bytes / 1e6, 1)
    rows.append(["Geometric mean", "", "", f"{loss:.3f}", "", "", f"{speed:.1f}x", "", "", ""])
    method = (
        "Default settings, one thread, one run, 80% of the rows to train and the rest to test. The loss is MSE, log "
        "loss or mean deviance. The peers are t-boost 0.9.1 and EBM (interpret-core 0.7.8) on their defaults. They are "
        "not run here: their figures were recorded on the same hardware and split in another run, with the other "
        "core busy; `python -m benchmarks.training DATA_FOLDER` measures them again. Our defaults are the same for "
        "every set, but were chosen with these sets' test losses in view, so the ratios may flatter us."
    )
    header = ["Set", "Loss", "Better peer", "Ratio", "Seconds", "Faster peer", "Speed-up", "Tables", "Cells", "EBM's"]
    return [Result("Training", method, header, rows)]


def _scale(data: Path, first_run: dict[str, float]) -> Result:
    train, test = _split(data, LARGE)
    ours = _in_new_process("large", data)
    _, tenth = _timed(_fit, train.take(np.arange(len(train.y) // 10)))
    score, theirs = _timed(_fit_lightgbm, train)
    slower, growth = ours["seconds"] / theirs, ours["seconds"] / tenth
    compiling = first_run["seconds"]
    rows = [
        ["Time / LightGBM's", f"{slower:.1f}x ({ours['seconds']:.1f} s, {theirs:.1f} s)"],
        ["Test deviance", f"{ours['loss']:.5f} (LightGBM: {_loss(test, score(test.X)):.5f})"],
        ["Peak memory of the process", f"{ours['bytes'] / 1e9:.2f} GB"],
        ["Time / time on a tenth of the rows", f"{growth:.1f}x"],
        ["First fit, with nothing compiled", f"{compiling:.1f} s"],
    ]
    at_most("Time / LightGBM's", slower, 10)
    at_most("Peak GB", ours["bytes"] / 1e9, 2)
    at_most("Time / time on a tenth of the rows", growth, 12)
    at_most("Seconds of the first fit", compiling, 30)
    method = (
        f"`{LARGE}`, {len(train.y):,} training rows, one thread. LightGBM runs here with 31 leaves at rate 0.05, and "
        "stops early on a tenth of the rows. The first fit is on 300 synthetic rows."
    )
    return Result("Training at scale", method, ["Measure", "Result"], rows)


def _split(data: Path, name: str) -> tuple[DataSet, DataSet]:
    whole = load_set(data, name)
    return (replace(whole, y=np.unique(whole.y, return_inverse=True)[1]) if _has_classes(whole) else whole).split()


def _has_classes(rows: DataSet) -> bool:
    return rows.objective in ("logistic", "softmax")


def _fit(train: DataSet) -> tw.Model:
    estimator = tw.TableClassifier(n_jobs=1) if _has_classes(train) else tw.TableRegressor(train.objective, n_jobs=1)
    return estimator.fit(train.X, train.y, train.weight, train.exposure).model_


def _loss(test: DataSet, raw: np.ndarray) -> float:
    return Objective(test.objective).mean_loss(test.y.astype(float), raw, test.weight, test.exposure)


def _timed(fit: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return fit(*arguments), time.perf_counter() - start


def _warm_up() -> None:
    X = np.random.default_rng(0).normal(size=(300, 3))
    tw.TableRegressor(n_jobs=1, n_estimators=100).fit(X, X[:, 0] * (1 + X[:, 1]))


def _with_categories(X: Any) -> Any:
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def _fit_lightgbm(train: DataSet) -> Callable[[Any], np.ndarray]:
    import lightgbm

    X, held = _with_categories(train.X), len(train.y) // 10
    intercept = np.log(train.y.sum() / train.exposure.sum())
    offsets = np.log(train.exposure) + intercept
    rest = lightgbm.Dataset(X[held:], train.y[held:], init_score=offsets[held:])
    watched = rest.create_valid(X[:held], train.y[:held], init_score=offsets[:held])
    settings = {"objective": "poisson", "learning_rate": 0.05, "num_threads": 1, "verbosity": -1}
    booster = lightgbm.train(settings, rest, 5000, [watched], callbacks=[lightgbm.early_stopping(50, verbose=False)])
    return lambda rows: booster.predict(_with_categories(rows), raw_score=True, num_threads=1) + intercept


def first_run(data: Path) -> dict[str, float]:
    return {"seconds": _timed(_warm_up)[1]}


def large(data: Path) -> dict[str, float]:
    _warm_up()
    train, test = _split(data, LARGE)
    model, seconds = _timed(_fit, train)
    # Not getrusage, whose peak carries over from the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak = 1024 * int(status["VmHWM"].split()[0])
    return {"seconds": seconds, "loss": _loss(test, model.predict_raw(test.X)), "bytes": peak}


def _in_new_process(function: str, data: Path, fresh_cache: bool = False) -> dict[str, float]:
    program = f"from benchmarks.training import *; print(json.dumps({function}(Path(sys.argv[1]))))"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if fresh_cache else {})
        command, root = [sys.executable, "-c", program, str(data.resolve())], Path(__file__).parents[1]
        return json.loads(subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def rerun_peers(data: Path, name: str) -> Peers:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
    from t_boost import TBoostClassifier, TBoostRegressor

    train, test = _split(data, name)
    shared = {"n_jobs": 1, "categorical_features": list(train.X.select_dtypes(exclude="number")) or None}
    if _has_classes(train):
        tboost, ebm = TBoostClassifier(**shared), ExplainableBoostingClassifier(n_jobs=1)
    else:
        ebm_objective = "rmse" if train.objective == "squared_error" else f"{train.objective}_deviance"
        tboost = TBoostRegressor(objective=train.objective, **shared)
        ebm = ExplainableBoostingRegressor(objective=ebm_objective, n_jobs=1)

    def loss_of(peer: Any) -> float:
        if _has_classes(train):
            logs = np.log(peer.predict_proba(test.X))
            return _loss(test, logs if train.objective == "softmax" else logs[:, 1] - logs[:, 0])
        predictions = np.asarray(peer.predict(test.X))
        return _loss(test, predictions if train.objective == "squared_error" else np.log(predictions))

    exposed = train.exposure is not None
    tboost_options = {"exposure": train.exposure} if exposed else {}
    ebm_options = {"init_score": np.log(train.exposure)} if exposed else {}
    _, tboost_seconds = _timed(lambda: tboost.fit(train.X, train.y, sample_weight=train.weight, **tboost_options))
    _, ebm_seconds = _timed(lambda: ebm.fit(train.X, train.y, sample_weight=train.weight, **ebm_options))
    cells = sum(scores.size for scores in ebm.term_scores_)
    return Peers(
        round(loss_of(tboost), 4), round(tboost_seconds, 1), round(loss_of(ebm), 4), round(ebm_seconds, 1), cells
    )


if __name__ == "__main__":
    for set_name in sys.argv[2:] or RECORDED:
        print(f'"{set_name}": {rerun_peers(Path(sys.argv[1]), set_name)},', flush=True)
