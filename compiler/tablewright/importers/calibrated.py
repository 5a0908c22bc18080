"""scikit-learn's `CalibratedClassifierCV` with one sigmoid (Platt scaling), which is linear in the raw score."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tablewright.algebra.probes import decode
from tablewright.importers.additive.design import inner_examples
from tablewright.importers.pipelines import steps_of
from tablewright.importers.source import Hints, plain, unfitted
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.tables import TableSum

_BOUND = 1e-5  # on a probability; the classifier itself has been checked more closely
_ROWS = 2_000


def read_calibrated(whole: Any, hints: Hints, read: Callable[[Any, Hints], Model]) -> Model:
    """`whole` is the calibrated classifier, or a pipeline that ends in one."""
    steps, calibrated = steps_of(whole)
    classifier, sigmoid = _parts(calibrated)
    named = [(f"step{number}", step) for number, step in enumerate([*steps, classifier])]
    model = read(Pipeline(named) if steps else classifier, hints)
    slope, shift = -float(sigmoid.a_), -float(sigmoid.b_)
    tables = tuple(replace(table, values=slope * table.values) for table in model.sums.tables)
    record = model.record.replace(
        objective="logistic",
        source=f"{model.record.source}, in CalibratedClassifierCV",
        classes=plain(calibrated.classes_),
        class_weight=1.0,
        monotone={name: way if slope > 0 else -way for name, way in model.record.monotone.items()},
    )
    model = replace(model, sums=TableSum(slope * model.sums.intercept + shift, tables), link="logit", record=record)
    # By release, a classifier's probability is calibrated as it is or as its logit. Only one of them is its raw score.
    if not _agrees(whole, model, hints):
        raise TablewrightError(
            f"This CalibratedClassifierCV does not put its sigmoid on the raw score of {type(classifier).__name__}, so "
            "no sum of tables holds it. Compile the classifier itself, then use tw.calibrate or tw.refit."
        )
    return model


def _parts(calibrated: Any) -> tuple[Any, Any]:
    if not hasattr(calibrated, "calibrated_classifiers_"):
        raise unfitted(calibrated)
    pair, *others = calibrated.calibrated_classifiers_
    faults = {
        f"has method={calibrated.method!r}. Fit it with method='sigmoid'": calibrated.method != "sigmoid",
        f"averages {len(others) + 1} classifiers. Fit it with ensemble=False": others,
        "has a sigmoid for each of several classes. Compile the classifier itself": len(calibrated.classes_) > 2,
    }
    for fault, found in faults.items():
        if found:
            raise TablewrightError(f"A CalibratedClassifierCV compiles only with one sigmoid, and this one {fault}.")
    is_frozen = type(pair.estimator).__name__ == "FrozenEstimator"
    return pair.estimator.estimator if is_frozen else pair.estimator, pair.calibrators[0]


def _agrees(whole: Any, model: Model, hints: Hints) -> bool:
    """On rows of the data or, without any, on known labels and numbers between the cuts."""
    if hints.data is None:
        rng = np.random.default_rng(0)
        pools = [np.delete(inner_examples(f), [0, *(f.unknown_bins or ())]) for f in model.features]
        rows = np.column_stack([rng.choice(pool, _ROWS) for pool in pools])
        table: Any = rows
        if hasattr(whole, "feature_names_in_"):
            import pandas as pd

            table = pd.DataFrame(decode(model.features, rows)).reindex(columns=whole.feature_names_in_)
    else:
        table = hints.data[:_ROWS]
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = whole.predict_proba(table)[:, 1]
    except (ValueError, TypeError) as error:
        raise TablewrightError(
            f"The calibration cannot be checked: {str(error).partition(chr(10))[0][:200]} "
            "Pass rows that the classifier takes as data=."
        ) from error
    return bool((np.abs(model.predict(table) - theirs) <= _BOUND).all())
