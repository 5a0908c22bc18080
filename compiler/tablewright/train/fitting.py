"""The steps that every engine shares, from a user's columns to a Job."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tablewright import __version__
from tablewright.train.binning import MAX_BINS, choose_bins, read_features, small_bins
from tablewright.train.constraints import resolve_constraints
from tablewright.train.inputs import Target, rows_for
from tablewright.train.job import Fitted, Job
from tablewright.train.native import fit_native
from tablewright.train.outside import fit_outside
from tablewright.train.samples import FEW_ROWS, Sample
from tablewright.train.settings import Settings, whole_number
from tablewright_runtime.columns import Columns
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, reference_of
from tablewright_runtime.record import Record

DEFAULT_MAX_BIN = 256


def fit_model(
    parameters: Mapping[str, Any], columns: Columns, target: Target, sample_weight: Any, exposure: Any, eval_set: Any
) -> Fitted:
    settings, objective = Settings.of(parameters), target.objective
    max_bin = whole_number("max_bin", settings.engine_params.get("max_bin", DEFAULT_MAX_BIN), 2, MAX_BINS)
    features, rows, own_cuts = read_features(
        columns, parameters["special_values"], parameters["cut_points"], parameters["categorical_features"]
    )
    constraints = resolve_constraints(
        features,
        interaction_constraints=parameters["interaction_constraints"],
        allowed_interactions=parameters["allowed_interactions"],
        monotone_constraints=parameters["monotone_constraints"],
        max_interaction_order=settings.max_interaction_order,
        max_depth=settings.max_depth,
        multiclass=objective.name == "softmax",
    )
    sample = Sample.checked(rows, target.y, sample_weight, exposure, objective)
    amounts = sample.amounts
    if len(sample) <= FEW_ROWS:
        sample = sample.merged()
    features, sample = choose_bins(features, sample, own_cuts, max_bin)
    validation = None if eval_set is None else _validation(eval_set, features, columns, target, exposure is not None)
    tweedie = {"tweedie_power": float(objective.tweedie_power)} if objective.name == "tweedie" else {}
    offset = {} if exposure is None else {"trained_with": "offset"}
    record = Record(
        objective=objective.name,
        source=f"tablewright {__version__}",
        classes=() if target.classes is None else tuple(target.classes.tolist()),
        takes_exposure=objective.link == "log",
        settings=settings.for_record() | tweedie | offset | {"training_rows": len(rows)},
        **constraints.for_record(),
    ).noting_weights(amounts)
    bins = small_bins(features, sample.rows)
    reference = reference_of(features, bins.astype(np.int32), sample.amounts)
    job = Job(features, own_cuts, sample, bins, validation, objective, constraints, settings, record, reference)
    return fit_native(job) if settings.engine == "native" else fit_outside(job)


def _validation(
    eval_set: Any, features: tuple[Feature, ...], columns: Columns, target: Target, has_exposure: bool
) -> Sample:
    parts = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
    if not isinstance(parts, list | tuple) or not 2 <= len(parts) <= 4 or isinstance(parts[0], tuple):
        raise TablewrightError("eval_set is not one set of rows. Use (X, y), or (X, y, sample_weight, exposure).")
    X, y, weights, exposure = (*parts, None, None)[:4]
    if has_exposure != (exposure is not None):
        raise TablewrightError(
            "Only one of the training rows and eval_set has an exposure. Give both one: "
            "eval_set=(X, y, None, exposure)."
        )
    rows = encode(features, rows_for(X, [f.name for f in features], columns.names is not None, "eval_set"))
    return Sample.checked(np.asarray(rows), target.of_other_rows(y), weights, exposure, target.objective)
