"""What the penalty of `refit` is worth on new rows."""

import warnings
from pathlib import Path

import numpy as np

import tablewright as tw
from benchmarks.harness import DataSet, Result, load_set, span
from tablewright.data.objectives import Objective

SETS = ("fremtpl2_freq", "fremtpl2_sev", "bemtpl97_freq", "give_me_some_credit", "taiwan_credit", "hmeq", "california")
MOST_ROWS, FEW = 40_000, 0.1


def measure(data: Path) -> list[Result]:
    changes = {name: _changes(load_set(data, name)) for name in SETS}
    spans = [span(column, "{:+.1%}") for column in zip(*changes.values(), strict=True)]
    summary = (
        f"On {len(SETS)} sets cut into random thirds, a model is fitted on up to {MOST_ROWS:,} rows of the first, "
        "refitted on as many of the second, and scored on the third. The loss of a card or a tariff changes by "
        "{}, or by {} if the refit has a tenth as many rows. With `penalty=0` that is {}, and {}. For the default "
        "model it is {}, and {}."
    ).format(*spans)
    rows = [[name, *(f"{change:+.2%}" for change in found)] for name, found in changes.items()]
    header = ["Set", "Rules", "on a tenth", "With no penalty", "on a tenth", "Default model", "on a tenth"]
    return [
        Result("Refitting where nothing has drifted", summary),
        Result("Refitting", "By set.", header, rows, on_page=False),
    ]


def _changes(whole: DataSet) -> list[float]:
    order = np.random.default_rng(0).permutation(len(whole.y))
    first, second, test = (whole.take(part) for part in np.array_split(order, 3))
    first, second = (part.take(np.arange(min(len(part.y), MOST_ROWS))) for part in (first, second))
    few = second.take(np.arange(int(FEW * len(second.y))))
    small, large = _fitted(first, "scorecard" if whole.objective == "logistic" else "tariff"), _fitted(first, None)
    return [
        _loss(_refitted(old, new, penalty), test) / _loss(old, test) - 1
        for old, penalty in ((small, 1), (small, 0), (large, 1))
        for new in (second, few)
    ]


def _fitted(rows: DataSet, rules: str | None) -> tw.Model:
    kind = tw.TableClassifier if rows.objective == "logistic" else tw.TableRegressor
    return kind(objective=rows.objective, rules=rules).fit(rows.X, rows.y, rows.weight, rows.exposure).model_


def _refitted(model: tw.Model, rows: DataSet, penalty: float) -> tw.Model:
    with warnings.catch_warnings(action="ignore"):  # of rare labels, and of bands with no events
        return tw.refit(model, rows.X, rows.y, exposure=rows.exposure, sample_weight=rows.weight, penalty=penalty)


def _loss(model: tw.Model, rows: DataSet) -> float:
    y = np.searchsorted(model.record.classes, rows.y) if model.record.classes else rows.y
    return Objective.of(model).mean_loss(y.astype(float), model.predict_raw(rows.X), rows.weight, rows.exposure)
