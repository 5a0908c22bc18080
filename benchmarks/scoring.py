"""The generated C and `model.predict`, beside the fastest engines for the same trees."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestRegressor

import tablewright as tw
from benchmarks.compiled import build_lleaves, build_tl2cgen, our_library, peer_library
from benchmarks.harness import Result, at_least, best_seconds, geometric_mean, load_set, span
from benchmarks.lightgbm_text import lightgbm_text
from benchmarks.tree_engines import onedal_predictor, ydf_predictor
from tablewright.importers import read_ensemble

TUNED_SETS, NEW_SETS = ("california", "taiwan_credit", "spambase"), ("bike", "give_me_some_credit", "hmeq")
COMPILED_SETS = ("california", "hmeq")  # lleaves and tl2cgen take minutes to build
SHAPES = {"500 x 2": (500, 2), "500 x 3": (500, 3), "100 x 6": (100, 6), "1000 x 8": (1000, 8), "300 x 10": (300, 10)}
SHALLOW, FOREST = tuple(SHAPES)[:3], "Grown forest"
MODELS = (*SHAPES, FOREST)
C_BATCH, PREDICT_BATCH = "C, row-major doubles", "`predict`, on the peer's input"
C_AVX2 = "C, built without AVX-512"
C_FEW, PREDICT_FEW, C_ONE = "C, 1,000 rows", "`predict`, 1,000 rows", "C, one row"
# For each model in turn: the least geometric mean, and the least single case.
TARGETS = {
    C_BATCH: ((15, 10, 7, 7, 3, 3), (6, 5, 4, 4, 2, 2)),
    C_AVX2: ((2,) * 5, (2,) * 5),
    PREDICT_BATCH: ((12, 9, 7, 7, 3, 3), (6, 5, 4, 4, 2, 2)),
    C_FEW: ((2,) * 6, (2,) * 6),
    PREDICT_FEW: ((2,) * 6, (2,) * 6),
    C_ONE: ((10, 4, 1), (2, 2, 1)),
}
_FEW, _ROUNDS = 1000, 5

Call = Callable[[], np.ndarray]


@cache
def _numbers(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The fastest peers take neither XGBoost's sets of labels nor its rules for blanks, so all is made numbers."""
    train, _ = load_set(data, name).split()
    X = train.X.apply(lambda x: x if pd.api.types.is_numeric_dtype(x) else x.astype("category").cat.codes)
    X = X.fillna(X.median()).astype(np.float32).set_axis([f"f{j}" for j in range(X.shape[1])], axis=1)
    return X, train.y.astype(np.float64)


def _source(X: pd.DataFrame, y: np.ndarray, shape: str):
    if shape == FOREST:
        return RandomForestRegressor(30, max_features=1 / 3, random_state=0).fit(X, y)
    trees, depth = SHAPES[shape]
    return xgboost.train({"max_depth": depth, "eta": 0.1, "nthread": 1}, xgboost.DMatrix(X, y, nthread=1), trees)


def _nanoseconds(calls: dict[str, Call], expected: np.ndarray) -> dict[str, float]:
    """For a row: the best of rounds in which the calls take turns. Peers that are far behind drop out."""
    best: dict[str, float] = defaultdict(lambda: np.inf)
    for turn in range(_ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            found = call()
            seconds = time.perf_counter() - start
            best[name] = min(best[name], seconds if seconds > 0.03 else best_seconds(call, 0.03))
            if not turn:
                _check(name, np.ravel(found), expected)
                found.fill(np.nan)  # the compiled libraries share one buffer
        if turn:  # a peer may set itself up in its first call, which must not put it out
            limit = 1.5 * min(best[name] for name in calls if not name.startswith("our"))
            calls = {name: call for name, call in calls.items() if name.startswith("our") or best[name] < limit}
    return {name: seconds / len(expected) * 1e9 for name, seconds in best.items()}


def _check(name: str, found: np.ndarray, expected: np.ndarray) -> None:
    # The peers add in float32.
    close = np.abs(found - expected) <= (1e-12 if name.startswith("our") else 1e-5) * (1 + np.abs(expected).max())
    assert close.all(), f"{name} agrees on only {close.mean():.1%} of the rows"


def _timings(data: Path, name: str, shape: str) -> dict[str, tuple[float, float, str]]:
    """For each interface: our nanoseconds for a row, the fastest peer's, and its name."""
    X, y = _numbers(data, name)
    source = _source(X, y, shape)
    model = tw.compile(source)
    floats = X.to_numpy()[np.random.default_rng(1).integers(len(X), size=200_000 if shape in SHALLOW else 20_000)]
    floats, doubles = np.ascontiguousarray(floats), np.ascontiguousarray(floats, np.float64)
    expected, out, ours = model.predict(doubles, 1), np.empty(len(floats)), our_library(model)
    # A forest is walked alike with any instructions, and is slow to compile.
    narrower = {} if shape == FOREST else {C_AVX2: our_library(model, flags=("-mno-avx512f",))}

    peers, compiled = {"oneDAL": (onedal_predictor(source), "floats")}, {}
    if shape == FOREST:
        peers["scikit-learn"] = source.predict, "frame"
    else:
        peers["XGBoost"] = partial(source.inplace_predict, validate_features=False), "floats"
    if shape in SHALLOW:  # its fast engine stops at 64 leaves
        peers["YDF"] = ydf_predictor(source, X), "columns"
    if shape in SHALLOW and name in COMPILED_SETS:
        text = lightgbm_text(read_ensemble(source))
        compiled = {"tl2cgen": peer_library(build_tl2cgen, text), "lleaves": peer_library(build_lleaves, text)}
        peers |= {peer: (partial(library.call, "batch", out=out), "doubles") for peer, library in compiled.items()}
        peers["LightGBM"] = partial(lightgbm.Booster(model_str=text).predict, num_threads=1), "doubles"

    timings = {}
    for n_rows, in_c, in_python in ((len(floats), C_BATCH, PREDICT_BATCH), (_FEW, C_FEW, PREDICT_FEW)):
        inputs = {"floats": floats[:n_rows], "doubles": doubles[:n_rows]}
        inputs["columns"] = dict(zip(X, np.ascontiguousarray(floats[:n_rows].T), strict=True))
        inputs["frame"] = pd.DataFrame(inputs["columns"])
        calls = {peer: partial(score, inputs[form]) for peer, (score, form) in peers.items()}
        calls |= {f"our {form}": partial(model.predict, inputs[form], 1) for _, form in peers.values()}
        builds = {in_c: ours} | (narrower if in_c == C_BATCH else {})
        calls |= {f"our {how}": partial(built.call, "batch", doubles[:n_rows], out) for how, built in builds.items()}
        times = _nanoseconds(calls, expected[:n_rows])
        peer = min(peers, key=times.get)
        timings |= {how: (times[f"our {how}"], times[peer], peer) for how in builds}
        timings[in_python] = times[f"our {peers[peer][1]}"], times[peer], peer
    if compiled:
        libraries = compiled | {"our C": ours}
        calls = {peer: partial(library.call, "singly", doubles[:_FEW], out) for peer, library in libraries.items()}
        times = _nanoseconds(calls, expected[:_FEW])
        peer = min(compiled, key=times.get)
        timings[C_ONE] = times["our C"], times[peer], peer
    print(name, shape, *(f"| {how}: {a:,.0f} ns, {b / a:.1f}x {peer}" for how, (a, b, peer) in timings.items()))
    return timings


def _speed(data: Path) -> Result:
    timings = {(name, shape): _timings(data, name, shape) for name in (*TUNED_SETS, *NEW_SETS) for shape in MODELS}

    def ratios(interface: str, shape: str, names: tuple[str, ...] = (*TUNED_SETS, *NEW_SETS)) -> list[float]:
        cases = (timings[name, shape].get(interface) for name in names)
        return [peer / ours for ours, peer, _ in filter(None, cases)]

    rows = []
    for interface, (means, floors) in TARGETS.items():
        cells = dict.fromkeys(MODELS, "")
        for shape, mean, floor in zip(MODELS, means, floors, strict=False):
            found = ratios(interface, shape)
            at_least(f"{interface}, {shape}, mean", geometric_mean(found), mean)
            at_least(f"{interface}, {shape}, least", min(found), floor)
            cells[shape] = f"{geometric_mean(found):.1f}x ({min(found):.1f}x)"
        rows.append([interface, *cells.values()])
    batches = [[timings[name, shape][C_BATCH] for name in (*TUNED_SETS, *NEW_SETS)] for shape in MODELS]
    new = [
        "The same, on the last three sets",
        *(f"{geometric_mean(ratios(C_BATCH, s, NEW_SETS)):.1f}x" for s in MODELS),
    ]
    rows.insert(1, new)
    rows.append(["C, ns a row", *(span([ours for ours, *_ in cases], "{:,.0f}") for cases in batches)])
    rows.append(["Fastest peer", *(", ".join(sorted({peer for *_, peer in cases})) for cases in batches)])
    method = (
        f"Our speed over the fastest peer's on one thread: the geometric mean over {', '.join(TUNED_SETS + NEW_SETS)}, "
        "and in brackets the least. The last three sets tuned only the walk of forests. The models are XGBoost's for "
        "squared error, named trees x depth, and 30 fully grown trees of scikit-learn's. Labels are numbered and "
        "blanks filled, which the fastest peers need. Every engine scores the same trees, and the results are "
        f"checked: the source library, oneDAL, and to depth 6 YDF. On {' and '.join(COMPILED_SETS)}, LightGBM, tl2cgen "
        "and lleaves join them to depth 6; the last two are the peers for one row. Batches have 200,000 rows to depth "
        "6, and 20,000 beyond. YDF gets float32 columns and oneDAL a float32 matrix. The C is built with `gcc -O3 "
        "-march=native`. The source library, oneDAL and YDF are called from Python, and their times include that "
        "call."
    )
    return Result("Against the fastest peer", method, ["", *MODELS], rows)


def _build_time(data: Path) -> Result:
    ours, ratios = [], []
    for shape in SHALLOW:
        booster = _source(*_numbers(data, "taiwan_credit"), shape)
        ours.append(best_seconds(lambda booster=booster: our_library(tw.compile(booster)), 1.0))
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.txt").write_text(lightgbm_text(read_ensemble(booster)))
            ratios.append(best_seconds(partial(build_tl2cgen, Path(folder)), 0) / ours[-1])
        at_least(f"Build against tl2cgen, {shape}", ratios[-1], 3)
    return Result(
        "From a model to a built library",
        f"The first three models of taiwan_credit take {span(ours, '{:.1f}')} s, import included. That is "
        f"{span(ratios)} as fast as tl2cgen with the same compiler flags.",
    )


def measure(data: Path) -> list[Result]:
    return [_speed(data), _build_time(data)]
