"""What every benchmark shares: the data sets, the split, the clock and the shape of a result."""

import json
import platform
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

_VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}  # the widest first


@dataclass(frozen=True)
class DataSet:
    name: str
    objective: str
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    exposure: np.ndarray | None

    def take(self, rows: np.ndarray) -> Self:
        weight, exposure = (None if part is None else part[rows] for part in (self.weight, self.exposure))
        X = self.X.iloc[rows].reset_index(drop=True)
        return replace(self, X=X, y=self.y[rows], weight=weight, exposure=exposure)

    def split(self) -> tuple[Self, Self]:
        """Training and test rows, 80 to 20."""
        order = np.random.default_rng(0).permutation(len(self.y))
        cut = int(0.8 * len(order))
        return self.take(order[:cut]), self.take(order[cut:])

    def resample(self, n_rows: int) -> Self:
        return self.take(np.random.default_rng(1).integers(len(self.y), size=n_rows))


def load_set(folder: Path, name: str) -> DataSet:
    """Reads NAME.parquet, with the roles of its columns from datasets.json."""
    roles = json.loads((folder / "datasets.json").read_text())[name]
    frame = pd.read_parquet(folder / f"{name}.parquet")
    y, weight, exposure = (
        frame.pop(roles[role]).to_numpy() if roles[role] else None for role in ("target", "weight", "exposure")
    )
    return DataSet(name, roles["objective"], frame, y, weight, exposure)


def best_seconds(call: Callable[[], Any], budget: float = 0.3) -> float:
    """The fastest of the calls that fit in `budget` seconds. Warm the call up first if it compiles."""
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        call()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best


def cost_of(call: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and peak megabytes of Python and NumPy."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best_seconds(call), peak / 1e6


def geometric_mean(values: Sequence[float]) -> float:
    return statistics.geometric_mean(values)


def at_least(what: str, found: float, target: float) -> None:
    """Prints whether one of the project's targets is met. Targets never go on the page."""
    _print_verdict(found >= target, f"{what}: {found:.5g}, at least {target:.5g}")


def at_most(what: str, found: float, target: float) -> None:
    _print_verdict(found <= target, f"{what}: {found:.5g}, at most {target:.5g}")


def _print_verdict(met: bool, text: str) -> None:
    print(f"target {'met' if met else 'MISSED':6} {text}", flush=True)


def machine() -> str:
    """The processor, and the widest vector instructions that it has."""
    described = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", described)
    vectors = next((shown for flag, shown in _VECTORS.items() if flag in described.split()), "without AVX2")
    return f"{name[1] if name else platform.machine()}, {vectors}"


def span(values: Sequence[float], form: str = "{:.1f}x") -> str:
    """From the least to the greatest, in words."""
    return " to ".join(dict.fromkeys(map(form.format, (min(values), max(values)))))


@dataclass(frozen=True)
class Result:
    """A table under its method, or a paragraph alone. It is printed, and goes in `docs/performance.md` if `on_page`."""

    title: str
    method: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    on_page: bool = True

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        table = "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) if self.rows else ""
        return f"**{self.title}.** {self.method}\n{table}"
