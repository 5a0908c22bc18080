"""What DirectRS gains over its base, and how long it takes."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import xgboost

import tablewright as tw
from benchmarks.harness import DataSet, Result, best_seconds, load_set, verdict
from tablewright.data.objectives import Objective
from tablewright.directrs.geometry import Geometry

TREES, LONGER = 200, 1000
GAIN_TARGETS = {"path": -15.0, "all": -20.0}
WORST_CHANGE, WORST_TIME = 0.3, 2.0
MOST_NUMBERS = 150_000  # rows times classes, in the runs that are not on whole sets
NATIVE_ROWS = 4000
SMALL_CELLS, SMALL_ROWS, SMALL_TARGET = 60, 20_000, -8.0
OBJECTIVES = {
    "squared_error": "reg:squarederror",
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
}


def measure(data: Path) -> list[Result]:
    sets = [_prepared(load_set(data, name)) for name in json.loads((data / "datasets.json").read_text())]
    sets.sort(key=lambda own: own.name != "california")
    for own in sets:  # compiles the kernels
        few = own.take(np.random.default_rng(0).permutation(len(own.y))[:1000])
        _refined(_boosted(few, 2), few)
    return [*_against_xgboost(sets), _other_options(sets), _native(sets), _small(sets)]


def _against_xgboost(sets: list[DataSet]) -> list[Result]:
    rows, gains = [], []
    for own in sets:
        train, test = own.split()
        made: dict[str, Any] = {}
        base_seconds = best_seconds(partial(_keep, made, "base", _boosted, train))
        seconds = best_seconds(partial(_keep, made, "refiner", _refined, made["base"], train))
        refiner, ratio = made["refiner"], seconds / base_seconds
        base_loss = _loss(refiner.base_model_, test)
        change = _change(refiner.model_, base_loss, test)
        accuracy = [f"{base_loss:.4f}", f"{refiner.step_:g}", f"{change:+.2f}%", verdict(change <= WORST_CHANGE)]
        rows.append(
            [
                own.name,
                *accuracy,
                f"{base_seconds:.2f}",
                f"{seconds:.2f}",
                f"{ratio:.2f}x",
                verdict(ratio <= WORST_TIME),
            ]
        )
        for slopes, target in GAIN_TARGETS.items() if own.name == "california" else ():
            change = _change(_refined(made["base"], train, slopes).model_, base_loss, test)
            gains.append([f'`"{slopes}"`', f"{change:+.1f}%", f"{target:+.0f}%", verdict(change <= target)])
    base = f"The base is {TREES} rounds of XGBoost {xgboost.__version__} at depth 2 and rate 0.1, on 80% of the rows."
    return [
        Result(
            "DirectRS on california",
            f"{base} Change in mean squared error on the other 20%.",
            ["Slopes", "Change", "Target", "Verdict"],
            gains,
        ),
        Result(
            "DirectRS with its defaults",
            f"{base} The targets are a test loss at most {WORST_CHANGE}% above the base's, and a fit of at most "
            f"{WORST_TIME:g} times the base's training. The fit includes importing and lowering. One thread each.",
            ["Set", "Base loss", "Step", "Change", "Accuracy", "Base (s)", "DirectRS (s)", "Ratio", "Time"],
            rows,
        ),
    ]


def _other_options(sets: list[DataSet]) -> Result:
    rows = []
    for own in sets:
        train, test = own.split()
        n_scores = len(np.unique(own.y)) if own.objective == "softmax" else 1
        if len(train.y) * n_scores > MOST_NUMBERS:
            continue
        longer = _boosted(train, LONGER)
        base = longer[:TREES]
        models = [_refined(base, train).model_]
        with patch.object(Geometry, "of", lambda trees, gains, n_features: Geometry(np.eye(n_features))):
            models.append(_refined(base, train).model_)
        models += [_refined(base, train, slopes).model_ for slopes in ("all", "global")]
        models += [
            tw.compile(booster, train.X, trained_with=_trained_with(train)) for booster in (longer[: 2 * TREES], longer)
        ]
        base_loss = _loss(tw.compile(base, train.X, trained_with=_trained_with(train)), test)
        rows.append([own.name, *(f"{_change(model, base_loss, test):+.1f}%" for model in models)])
    return Result(
        "DirectRS against training longer, and S' against the identity",
        f"Change in test loss against the same base of {TREES} rounds. The two largest problems are left out.",
        ["Set", '`"path"`', '`"path"`, S\' = I', '`"all"`', '`"global"`', f"{2 * TREES} rounds", f"{LONGER:,} rounds"],
        rows,
    )


def _native(sets: list[DataSet]) -> Result:
    rows = []
    for own in sets:
        train, test = own.split()
        train = train.take(np.arange(min(len(train.y), NATIVE_ROWS if own.name != "letter" else NATIVE_ROWS // 4)))
        classifies = own.objective in ("logistic", "softmax")
        kind = tw.TableClassifier if classifies else partial(tw.TableRegressor, objective=own.objective)
        base, made = kind(n_jobs=1, random_state=0), {}
        amounts = {"sample_weight": train.weight} | ({} if classifies else {"exposure": train.exposure})
        base_seconds = best_seconds(partial(base.fit, train.X, train.y, **amounts))
        ratio = (
            best_seconds(partial(_keep, made, "refiner", tw.DirectRS(base).fit, train.X, train.y, **amounts))
            / base_seconds
        )
        change = _change(made["refiner"].model_, _loss(base.model_, test), test)
        accuracy = [f"{made['refiner'].step_:g}", f"{change:+.2f}%", verdict(change <= WORST_CHANGE)]
        rows.append([own.name, f"{len(train.y):,}", *accuracy, f"{ratio:.2f}x", verdict(ratio <= WORST_TIME)])
    return Result(
        "DirectRS on the native trainer",
        "Defaults on both sides, on a sample of the training rows, with the same two targets.",
        ["Set", "Rows", "Step", "Change", "Accuracy", "Time ratio", "Time"],
        rows,
    )


def _small(sets: list[DataSet]) -> Result:
    rows = []
    for whole in (whole for whole in sets if whole.objective != "softmax"):
        train, test = whole.split()
        train = train.take(np.arange(min(len(train.y), SMALL_ROWS)))
        amounts = {"sample_weight": train.weight, "exposure": train.exposure}
        parent = tw.compile(_boosted(train), train.X, trained_with=_trained_with(train))
        kind = tw.TableClassifier if train.objective == "logistic" else tw.TableRegressor
        rules = tw.Rules(max_cells=SMALL_CELLS, max_bands=20, min_band_share=0.01, max_interactions=4)
        bases = (
            tw.simplify(parent, train.X, max_cells=SMALL_CELLS, **amounts),
            kind(objective=train.objective, rules=rules).fit(train.X, train.y, **amounts).model_,
        )
        refined = (tw.DirectRS(base).fit(train.X, train.y, **amounts).model_ for base in bases)
        changes = [_change(model, _loss(base, test), test) for model, base in zip(refined, bases, strict=True)]
        target = SMALL_TARGET if whole.name == "california" else WORST_CHANGE
        rows.append([whole.name, *(f"{c:+.2f}%" for c in changes), f"{target:+g}%", verdict(max(changes) <= target)])
    return Result(
        f"DirectRS on models of {SMALL_CELLS} cells",
        f"One base is the XGBoost model above, simplified. The other is trained under rules, with up to four two-way "
        f"tables. Both have up to {SMALL_ROWS:,} training rows. Change in test loss.",
        ["Set", "Simplified", "Under rules", "Target", "Verdict"],
        rows,
    )


def _prepared(own: DataSet) -> DataSet:
    text = own.X.select_dtypes(exclude="number").columns
    y = np.unique(own.y, return_inverse=True)[1] if own.objective == "softmax" else own.y
    return replace(own, X=own.X.astype(dict.fromkeys(text, "category")), y=y)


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


def _keep(made: dict[str, Any], name: str, make: Any, *arguments: Any, **options: Any) -> None:
    made[name] = make(*arguments, **options)


def _trained_with(train: DataSet) -> str:
    return "none" if train.exposure is None else "weight"


def _loss(model: tw.Model, test: DataSet) -> float:
    return Objective(test.objective).mean_loss(
        test.y.astype(float), model.predict_raw(test.X, 1), test.weight, test.exposure
    )


def _change(model: tw.Model, base_loss: float, test: DataSet) -> float:
    return 100 * (_loss(model, test) / base_loss - 1)
