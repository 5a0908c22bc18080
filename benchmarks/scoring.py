"""The generated C and `model.predict`, beside XGBoost, LightGBM, tl2cgen and lleaves on the same model."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

import tablewright as tw
from benchmarks.charts import speed_chart
from benchmarks.compiled import build_lleaves, build_tl2cgen, our_library, peer_library
from benchmarks.harness import Result, at_least, best_seconds, geometric_mean
from benchmarks.lightgbm_text import lightgbm_text
from benchmarks.models import OTHER_SETS, SHAPES, TUNED_SETS, scoring_rows, xgboost_model
from tablewright.importers import read_ensemble

SETS = (*TUNED_SETS, *OTHER_SETS, "german_credit")
FEW, MANY = 1_000, 1_000_000
TARGETS = {"C": (20, 10, 5), "predict": (15, 8, 4), "C, one row": (10, 4, 1)}


@dataclass(frozen=True)
class Timing:
    """Nanoseconds per row."""

    ours: float
    peer: float
    peer_name: str

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def per_row(call: Callable[[], np.ndarray], expected: np.ndarray, tolerance: float = 1e-12) -> float:
    """Nanoseconds per row, once the results are seen to agree. A slow peer scores a million rows only once."""
    start = time.perf_counter()
    found = call()
    first = time.perf_counter() - start
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    return (first if first > 1 and len(expected) == MANY else best_seconds(call, 0.1)) / len(expected) * 1e9


def _timings(data: Path, name: str, shape: tuple[int, int]) -> dict[tuple[str, int], Timing]:
    booster = xgboost_model(data, name, *shape)
    model, text = tw.compile(booster), lightgbm_text(read_ensemble(booster))
    many = np.ascontiguousarray(model.encode(scoring_rows(data, name, MANY)))
    expected, out = model.predict(many, 1), np.empty(MANY)
    libraries = {"tl2cgen": peer_library(build_tl2cgen, text), "lleaves": peer_library(build_lleaves, text)}
    ours, converted = our_library(model), lightgbm.Booster(model_str=text)
    inplace_predict = partial(booster.inplace_predict, validate_features=False)
    peers = {
        "XGBoost": inplace_predict,
        "LightGBM": partial(converted.predict, num_threads=1),
    } | {peer: partial(library.call, "batch", out=out) for peer, library in libraries.items()}

    def timed(score: Callable[[np.ndarray], np.ndarray], n_rows: int, tolerance: float = 1e-12) -> float:
        return per_row(partial(score, many[:n_rows]), expected[:n_rows], tolerance)

    timings = {}
    for n_rows in (FEW, MANY):
        times = {peer: timed(score, n_rows, 1e-5 if peer == "XGBoost" else 1e-12) for peer, score in peers.items()}
        best = min(times, key=times.get)
        timings["C", n_rows] = Timing(timed(partial(ours.call, "batch", out=out), n_rows), times[best], best)
        timings["predict", n_rows] = Timing(timed(partial(model.predict, n_jobs=1), n_rows), times[best], best)
        peers = {peer: score for peer, score in peers.items() if times[peer] < 1.5 * times[best]}
    times = {peer: timed(partial(library.call, "singly", out=out), FEW) for peer, library in libraries.items()}
    best = min(times, key=times.get)
    timings["C, one row", 1] = Timing(timed(partial(ours.call, "singly", out=out), FEW), times[best], best)
    timings["predict", 1] = Timing(timed(model.predict, 1), timed(inplace_predict, 1, 1e-5), "XGBoost")
    return timings


def _speed(timings: dict) -> list[Result]:
    labels = [f"{trees} x {depth}" for trees, depth in SHAPES]
    summary, detail, bars = [], [], {}
    for interface, n_rows in timings[SETS[0], SHAPES[0]]:
        targets = (5, 5, 5) if (interface, n_rows) == ("predict", 1) else TARGETS[interface]
        title = f"{'`model.predict`' if interface == 'predict' else 'C'}, {n_rows:,} row{'s' * (n_rows > 1)}"
        cells = []
        for shape, target in zip(SHAPES, targets, strict=True):
            ratios = [timings[name, shape][interface, n_rows].ratio for name in SETS]
            mean, least = geometric_mean(ratios), min(ratios)
            cells.append(f"{mean:.1f}x (least {least:.1f}x)")
            at_least(f"{title}, {shape}, mean", mean, target)
            at_least(f"{title}, {shape}, least", least, min(2, target))
            bars.setdefault(title.replace("`", ""), []).append(mean)
        summary.append([title, *cells])
    for (name, shape), own in timings.items():
        batch, one = own["C", MANY], own["C, one row", 1]
        figures = (
            batch.ours,
            own["predict", MANY].ours,
            batch.peer,
            batch.peer_name,
            one.ours,
            one.peer,
            one.peer_name,
        )
        detail.append([name, labels[SHAPES.index(shape)], *(f if isinstance(f, str) else f"{f:,.0f}" for f in figures)])
    chart = speed_chart("scoring-speed.png", bars, labels)
    return [
        Result(
            "Scoring, against the fastest peer",
            "XGBoost squared-error models at rate 0.1, named trees x depth, also written as LightGBM files so that "
            "LightGBM, tl2cgen (`quantize=1`) and lleaves score the same model. One thread, doubles, row-major input, "
            "`gcc -O3 -march=native`, results checked equal. Each figure is the geometric mean over "
            f"{', '.join(SETS)}, then the least ratio. The last two sets were not used in tuning the "
            "kernels. The last three have categories, and adult has missing values. Batches are set against "
            "the fastest of all four peers, one row in C against tl2cgen and lleaves called from C on 1,000 rows in "
            "turn, and one row in Python against XGBoost's `inplace_predict`.\n\n"
            f"![Speed against the fastest peer]({chart})",
            ["Interface", *labels],
            summary,
        ),
        Result(
            "Scoring, in nanoseconds per row",
            "From the same run. Batches have a million rows.",
            ["Set", "Model", "C", "`predict`", "Fastest peer", "which is", "C, one row", "Fastest peer", "which is"],
            detail,
            on_page=False,
        ),
    ]


def _build_time(data: Path) -> Result:
    rows = []
    for shape in SHAPES:
        booster = xgboost_model(data, "taiwan_credit", *shape)
        ours = best_seconds(lambda booster=booster: our_library(tw.compile(booster)), 1.0)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.txt").write_text(lightgbm_text(read_ensemble(booster)))
            peer = best_seconds(partial(build_tl2cgen, Path(folder)), 0)
        rows.append([f"{shape[0]} x {shape[1]}", f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x"])
        at_least(f"Build against tl2cgen, {shape}", peer / ours, 3)
    method = "Seconds from the taiwan_credit model to a shared library, import included, with the same compiler flags."
    return Result("From a model to a built library", method, ["Model", "Ours", "tl2cgen", "Ratio"], rows)


def measure(data: Path) -> list[Result]:
    return [
        *_speed({(name, shape): _timings(data, name, shape) for name in SETS for shape in SHAPES}),
        _build_time(data),
    ]
