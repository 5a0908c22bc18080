"""What DirectRS gains over its base, and how long it takes."""

import json
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_most, best_seconds, load_set
from tablewright.data.objectives import Objective
from tablewright.directrs.geometry import Geometry

TREES, LONGER, SMALL_CELLS = 200, 1000, 60
MOST_ROWS, NATIVE_ROWS = 20_000, 2000
WORST_CHANGE, WORST_TIME = 0.3, 2.0
CALIFORNIA_TARGETS = {"path": -15.0, "all": -20.0, "simplified": -8.0, "ruled": -8.0}
CASES = {
    "path": '`slopes="path"`, the default',
    "identity": "The same with the identity for `S'`",
    "all": '`slopes="all"`',
    "longer": f"No DirectRS, but {LONGER:,} rounds",
    "ruled": f"A base of {SMALL_CELLS} cells under rules",
    "native": f"Our default model as the base, on {NATIVE_ROWS:,} rows",
}
OBJECTIVES = {
    "squared_error": "reg:squarederror",
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
}


def measure(data: Path) -> list[Result]:
    names = [name for name in json.loads((data / "datasets.json").read_text()) if name != "letter"]
    changes, times = {}, []
    warnings.filterwarnings("ignore", "DirectRS: ")  # of a step of 0
    for name in names:
        train, test = _prepared(load_set(data, name)).split()
        train = train.take(np.arange(min(len(train.y), MOST_ROWS)))
        changes[name] = _on_xgboost(train, test) | _on_our_models(train, test)
        base = _boosted(train)
        times.append(best_seconds(partial(_refined, base, train), 0) / best_seconds(partial(_boosted, train), 0))
        at_most(f"Time over the base's, {name}", times[-1], WORST_TIME)
        at_most(f"Change in loss with the defaults, {name}", changes[name]["path"], WORST_CHANGE)
    for case, target in CALIFORNIA_TARGETS.items():
        at_most(f"Change in loss on california, {case}", changes["california"][case], target)
    rows = []
    for case, label in CASES.items():
        found = [by_case[case] for by_case in changes.values() if case in by_case]
        gaining = f"{sum(change <= -1 for change in found)} of {len(found)}"
        rows.append([label, gaining, f"{min(found):+.1f}%", f"{max(found):+.1f}%"])
    method = (
        f"Change in test loss on {len(names)} sets (all but letter), from up to {MOST_ROWS:,} training rows. The "
        f"base is {TREES} rounds of XGBoost at depth 2 unless stated. Refining it took a median of "
        f"{np.median(times):.1f} times its training."
    )
    cases = list(changes["california"])
    detail = [
        [name, *(f"{found[case]:+.1f}%" if case in found else "" for case in cases)] for name, found in changes.items()
    ]
    return [
        Result("DirectRS", method, ["Refinement", "Sets that gain 1% or more", "Best set", "Worst set"], rows),
        Result("DirectRS", "By set.", ["Set", *cases], detail, on_page=False),
    ]


def _on_xgboost(train: DataSet, test: DataSet) -> dict[str, float]:
    longer = _boosted(train, LONGER)
    base = longer[:TREES]
    models = {slopes: _refined(base, train, slopes).model_ for slopes in ("path", "all")}
    with patch.object(Geometry, "of", lambda trees, gains, n_features: Geometry(np.eye(n_features))):
        models["identity"] = _refined(base, train).model_
    compiled = partial(tw.compile, data=train.X, trained_with=_trained_with(train))
    models |= {"twice": compiled(longer[: 2 * TREES]), "longer": compiled(longer)}
    base_loss = _loss(compiled(base), test)
    return {case: _change(model, base_loss, test) for case, model in models.items()}


def _on_our_models(train: DataSet, test: DataSet) -> dict[str, float]:
    if train.objective == "softmax":
        return {}
    kind = tw.TableClassifier if train.objective == "logistic" else tw.TableRegressor
    estimator = partial(kind, objective=train.objective, n_jobs=1)
    rules = tw.Rules(max_cells=SMALL_CELLS, max_bands=20, min_band_share=0.01, max_interactions=4)
    parent = tw.compile(_boosted(train), train.X, trained_with=_trained_with(train))
    few = train.take(np.arange(min(len(train.y), NATIVE_ROWS)))
    bases = {
        "simplified": (tw.simplify(parent, train.X, max_cells=SMALL_CELLS, **_amounts(train)), train),
        "ruled": (estimator(rules=rules).fit(train.X, train.y, **_amounts(train)).model_, train),
        "native": (estimator().fit(few.X, few.y, **_amounts(few)), few),
    }
    changes = {}
    for case, (base, rows) in bases.items():
        refiner = tw.DirectRS(base).fit(rows.X, rows.y, **_amounts(rows))
        changes[case] = _change(refiner.model_, _loss(refiner.base_model_, test), test)
    return changes


def _amounts(rows: DataSet) -> dict[str, np.ndarray | None]:
    return {"sample_weight": rows.weight, "exposure": rows.exposure}


def _prepared(whole: DataSet) -> DataSet:
    text = whole.X.select_dtypes(exclude="number").columns
    y = np.unique(whole.y, return_inverse=True)[1] if whole.objective == "softmax" else whole.y
    return replace(whole, X=whole.X.astype(dict.fromkeys(text, "category")), y=y)


def _boosted(train: DataSet, rounds: int = TREES) -> xgboost.Booster:
    settings = {"objective": OBJECTIVES[train.objective], "max_depth": 2, "eta": 0.1, "nthread": 1}
    if train.objective == "softmax":
        settings["num_class"] = int(train.y.max()) + 1
    y, weight = (train.y, train.weight) if train.exposure is None else (train.y / train.exposure, train.exposure)
    rows = xgboost.QuantileDMatrix(train.X, y, weight=weight, enable_categorical=True, nthread=1)
    return xgboost.train(settings, rows, rounds)


def _refined(base: xgboost.Booster, train: DataSet, slopes: str = "path") -> Any:
    refiner = tw.DirectRS(base, slopes=slopes, trained_with=_trained_with(train))
    return refiner.fit(train.X, train.y, sample_weight=train.weight, exposure=train.exposure)


def _trained_with(train: DataSet) -> str:
    return "none" if train.exposure is None else "weight"


def _loss(model: tw.Model, test: DataSet) -> float:
    return Objective(test.objective).mean_loss(
        test.y.astype(float), model.predict_raw(test.X, 1), test.weight, test.exposure
    )


def _change(model: tw.Model, base_loss: float, test: DataSet) -> float:
    return 100 * (_loss(model, test) / base_loss - 1)
