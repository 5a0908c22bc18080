"""A refit beside glum on the same design."""

from functools import partial
from pathlib import Path
from typing import Any

import glum
import numpy as np
import pandas as pd

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_least, at_most, best_seconds, load_set
from tablewright_runtime.features import bin_rows


def measure(data: Path) -> list[Result]:
    return [_against_glum(load_set(data, "fremtpl2_freq"))]


def _against_glum(book: DataSet) -> Result:
    assert book.exposure is not None
    some, rules = book.resample(100_000), tw.Rules(max_bands=20, min_band_share=0.01, trends="free")
    old = (
        tw.TableRegressor("poisson", rules=rules, unknown="average").fit(some.X, some.y, exposure=some.exposure).model_
    )
    bins = bin_rows(old.features, old.encode(book.X))
    design = pd.DataFrame({f"t{n}": pd.Categorical(table.locate(bins)) for n, table in enumerate(old.sums.tables)})
    rates, times = book.y / book.exposure, []

    def peer(**options: Any) -> Any:
        estimator = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, **options)
        return estimator.fit(design, rates, sample_weight=book.exposure)

    exact = peer(gradient_tol=1e-12).predict(design)
    peer_seconds = best_seconds(peer, 2)
    for penalty in (0, 1):
        refit = partial(tw.refit, old, book.X, book.y, exposure=book.exposure, penalty=penalty)
        if not penalty:
            gap = np.abs(refit().predict(book.X) / exact - 1).max()
        times.append(best_seconds(refit, 2))
        at_least(f"Refit against glum, penalty {penalty}", peer_seconds / times[-1], 2)
    at_most("Gap to glum's predictions", gap, 1e-6)
    summary = (
        f"A Poisson tariff of {old.sums.cells} cells is refitted to the {len(book.y):,} raw rows of {book.name} in "
        f"{times[1]:.2f} s, or {times[0]:.2f} s with `penalty=0`. glum {glum.__version__}, given the bands as "
        f"categories and no penalty, takes {peer_seconds:.2f} s, and when fully converged agrees within {gap:.0e}."
    )
    return Result("Refitting", summary)
