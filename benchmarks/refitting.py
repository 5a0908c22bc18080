"""A refit beside glum on the same design, and what its penalty is worth on new rows.

`python -m benchmarks.refitting DATA` runs the timing alone, in under a minute.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import glum
import numpy as np
import pandas as pd

import tablewright as tw
from benchmarks.harness import DataSet, Result, best_seconds, load_set, verdict
from tablewright.data.objectives import Objective
from tablewright_runtime.features import bin_rows

SPEED_UP, AGREEMENT = 2.0, 1e-6
SETS = ("fremtpl2_freq", "fremtpl2_sev", "bemtpl97_freq", "give_me_some_credit", "taiwan_credit", "hmeq", "california")
MOST_ROWS, FEW = 40_000, 0.1


def measure(data: Path) -> list[Result]:
    return [_against_glum(load_set(data, "fremtpl2_freq")), _on_new_rows([load_set(data, name) for name in SETS])]


def _against_glum(book: DataSet) -> Result:
    assert book.exposure is not None
    old = _fitted(
        book.resample(200_000), rules=tw.Rules(max_bands=20, min_band_share=0.01, trends="free"), unknown="average"
    )
    bins = bin_rows(old.features, old.encode(book.X))
    design = pd.DataFrame({f"t{n}": pd.Categorical(table.locate(bins)) for n, table in enumerate(old.sums.tables)})
    rates, rows = book.y / book.exposure, []

    def peer(**options: Any) -> Any:
        estimator = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, **options)
        return estimator.fit(design, rates, sample_weight=book.exposure)

    exact = peer(gradient_tol=1e-12).predict(design)
    peer_seconds = best_seconds(peer, 5)
    for penalty in (0, 1):
        refit = partial(tw.refit, old, book.X, book.y, exposure=book.exposure, penalty=penalty)
        gap, seconds = np.abs(refit().predict(book.X) / exact - 1).max(), best_seconds(refit, 5)
        agreement = ["", ""] if penalty else [f"{gap:.1e}", verdict(gap <= AGREEMENT)]
        times = [f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x"]
        rows.append([str(penalty), *times, verdict(peer_seconds >= SPEED_UP * seconds), *agreement])
    return Result(
        "Refit beside glum",
        f"A Poisson tariff of {len(old.tables)} tables and {old.sums.cells} cells, on the {len(book.y):,} rows of "
        f"{book.name}. The refit starts from the raw frame and ends with a whole model. glum {glum.__version__} gets "
        f"the bands as categories, with no penalty and its default tolerance. The targets are {SPEED_UP:g} times its "
        f"speed, and predictions within {AGREEMENT:g} of its fully converged ones.",
        ["Penalty", "Refit (s)", "glum (s)", "Ratio", "Speed", "Largest gap", "Agreement"],
        rows,
    )


def _on_new_rows(sets: list[DataSet]) -> Result:
    rows = []
    for whole in sets:
        order = np.random.default_rng(0).permutation(len(whole.y))
        first, second, test = (whole.take(part) for part in np.array_split(order, 3))
        first, second = (part.take(np.arange(min(len(part.y), MOST_ROWS))) for part in (first, second))
        few = second.take(np.arange(int(FEW * len(second.y))))
        rules = "scorecard" if whole.objective == "logistic" else "tariff"
        small, large = _fitted(first, rules=rules), _fitted(first)
        changes = [
            _loss(_refitted(old, new, penalty), test) / _loss(old, test) - 1
            for old, penalty in ((small, 1), (small, 0), (large, 1))
            for new in (second, few)
        ]
        rows.append([whole.name, *(f"{change:+.2%}" for change in changes)])
    return Result(
        "Refit where nothing has drifted",
        f"Each set is cut into random thirds. A model is fitted on up to {MOST_ROWS:,} rows of the first, and refitted "
        "on as many of the second, or on a tenth as many. Change in its loss on the third.",
        ["Set", "Rules", "on a tenth", "With no penalty", "on a tenth", "Default model", "on a tenth"],
        rows,
    )


def _fitted(rows: DataSet, **options: Any) -> tw.Model:
    kind = tw.TableClassifier if rows.objective == "logistic" else tw.TableRegressor
    return kind(objective=rows.objective, **options).fit(rows.X, rows.y, rows.weight, rows.exposure).model_


def _refitted(model: tw.Model, rows: DataSet, penalty: float) -> tw.Model:
    with warnings.catch_warnings(action="ignore"):  # of rare labels, and of bands with no events
        return tw.refit(model, rows.X, rows.y, exposure=rows.exposure, sample_weight=rows.weight, penalty=penalty)


def _loss(model: tw.Model, rows: DataSet) -> float:
    y = np.searchsorted(model.record.classes, rows.y) if model.record.classes else rows.y
    return Objective.of(model).mean_loss(y.astype(float), model.predict_raw(rows.X), rows.weight, rows.exposure)


if __name__ == "__main__":
    print(_against_glum(load_set(Path(sys.argv[1]), "fremtpl2_freq")).markdown())
