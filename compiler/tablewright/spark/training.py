"""`fit_spark`: XGBoost's own Spark estimator, under our constraints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.lowering import lower
from tablewright.algebra.unknown_inputs import checked_rule, with_unknown_rule
from tablewright.algebra.valid_ranges import stated_ranges, training_ranges
from tablewright.data.arguments import whole_number
from tablewright.data.constraints import (
    Constraints,
    check_trees,
    checked_tables,
    position_of,
    resolve_constraints,
    xgboost_parameters,
)
from tablewright.data.inputs import class_target
from tablewright.data.objectives import Objective
from tablewright.importers import read_ensemble
from tablewright.spark.frames import column, require_columns
from tablewright.spark.holding_out import as_lists, balanced_in_spark, with_hold_out
from tablewright.spark.ruled import MOST_COLLECTED_VALUES, fit_on_driver
from tablewright.spark.survey import (
    check_rows,
    distinct_values,
    extremes_in_spark,
    features_of,
    reference_in_spark,
    weight_summary,
)
from tablewright.train.estimators import TableClassifier, TableRegressor
from tablewright.train.outside import (
    ENGINE_OBJECTIVES,
    PATIENCE,
    RATE,
    ROUNDS,
    ROUNDS_UNCHECKED,
    in_target_units,
    refuse_reserved,
    target_scale,
)
from tablewright.train.recording import training_record
from tablewright.train.settings import Settings
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.limits import LIMITS
from tablewright_runtime.model import Model
from tablewright_runtime.record import ReferenceRows

_LARGEST_INPUT = 1e38  # XGBoost refuses what is infinite as a float32
_PROFILED_ROWS = 100_000
_SPARK_NAMES = {"eta": "learning_rate", "seed": "random_state", "lambda": "reg_lambda", "alpha": "reg_alpha"}


def fit_spark(
    estimator: TableRegressor | TableClassifier,
    frame: Any,
    target: str,
    *,
    features: Sequence[str] | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    groups: str | None = None,
    num_workers: int = 2,
) -> Model:
    """Trains on a Spark DataFrame.

    Args:
        estimator: A TableRegressor or TableClassifier with engine="xgboost". It gives the settings, and stays unfitted.
        frame: The training rows.
        target: The name of its column.
        features: The names of theirs. By default, all the other columns.
        weight: The column of weights.
        exposure: The column of exposures.
        groups: A column of ids. Rows that share one are held out together.
        num_workers: How many Spark tasks train side by side.
    """
    settings, workers = _settings(estimator), whole_number("num_workers", num_workers, 1)
    roles = [target, *filter(None, [weight, exposure, groups])]
    require_columns(frame, roles)
    names = [name for name in frame.columns if name not in roles] if features is None else list(features)
    require_columns(frame, names)
    if not names or target in names or len(set(names)) < len(names):
        raise TablewrightError("features must name one column or more, each once, and not the target.")
    objective, classes, y = _target(estimator, frame, target)
    if exposure is not None:
        objective.check_targets(np.ones(1), np.ones(1))

    from pyspark.sql import functions

    weights, exposures = (column(frame, n).cast("double") if n else functions.lit(1.0) for n in (weight, exposure))
    renamed = (column(frame, name).alias(f"f{position}") for position, name in enumerate(names))
    ids = [column(frame, groups).cast("string").alias("id")] if groups else []
    rows = frame.select(*renamed, y.alias("y"), weights.alias("weight"), exposures.alias("exposure"), *ids)
    check_rows(rows, objective)
    coded = estimator.categorical_features
    coded = [coded] if isinstance(coded, str | int) else () if coded is None else coded
    coded = [*coded, *(estimator.ordered or ())]
    kinds = features_of(frame, names, {position_of(name, names, "categorical_features") for name in coded})
    rows = rows.where("weight * exposure > 0")
    if settings.rules:
        return fit_on_driver(estimator, rows, kinds, classes, exposure is not None, settings.seed)
    constraints = resolve_constraints(
        kinds,
        interaction_constraints=estimator.interaction_constraints,
        allowed_interactions=estimator.allowed_interactions,
        monotone_constraints=estimator.monotone_constraints,
        max_interaction_order=settings.max_interaction_order,
        max_depth=settings.max_depth,
        multiclass=objective.name == "softmax",
    )
    rule = checked_rule(settings.unknown, len(classes) if objective.name == "softmax" else 1)
    stated = stated_ranges(kinds, estimator.valid_ranges)
    ensemble = _train(rows, kinds, objective, constraints, settings, workers)
    check_trees(ensemble, constraints)
    model = lower(ensemble, settings.max_table_cells, settings.max_interaction_order)
    reference, seen = reference_in_spark(model.features, frame, weights * exposures)
    counts = ReferenceRows.of(seen.count, weight_summary(rows) if weight or exposure else None)
    record = training_record(objective, classes, constraints, settings, exposure is not None, counts)
    record = record.replace(
        source=f"{ensemble.record.source} on Spark", lowering=model.record.lowering, training_rows=(seen,)
    )
    model = replace(model, record=record, reference=reference)
    if model.link != "identity":
        model = balanced_in_spark(model, rows)
    model = with_unknown_rule(model, rule, training_ranges(kinds, extremes_in_spark(kinds, rows)) | stated)
    return _profiled(checked_tables(model, constraints), rows, seen.count, settings.seed)


def _profiled(model: Model, rows: Any, n_rows: int, seed: int) -> Model:
    """Monitoring needs the tenths of the score, which a sample tells well enough."""
    share = min(_PROFILED_ROWS, MOST_COLLECTED_VALUES / len(rows.columns)) / n_rows
    table = (rows if share >= 1 else rows.sample(fraction=share, seed=seed)).toArrow()
    y, weights, exposure = (table[name].to_numpy() for name in ("y", "weight", "exposure"))
    X = pa.table(table.columns[: len(model.features)], list(model.feature_names))
    return model.profiled(model.encode(X), weights * exposure, y / exposure)


def _settings(estimator: Any) -> Settings:
    is_ours = isinstance(estimator, TableRegressor | TableClassifier)
    if not is_ours or (estimator.engine != "xgboost" and estimator.rules is None):
        raise TablewrightError("On Spark, pass an estimator of ours with engine='xgboost', or with rules.")
    if (settings := Settings.of(estimator.get_params())).rules:
        return settings
    if unsupported := [name for name in ("special_values", "cut_points", "ordered") if getattr(estimator, name)]:
        raise TablewrightError(f"{listed(unsupported)} cannot be used on Spark without rules. Leave it out.")
    refuse_reserved(settings.engine_params)
    return settings


def _target(estimator: Any, frame: Any, name: str) -> tuple[Objective, tuple[Any, ...], Any]:
    """The objective, the classes, and the target as a column of doubles."""
    from pyspark.sql import functions

    values = column(frame, name)
    if isinstance(estimator, TableRegressor):
        if estimator.objective in ("logistic", "softmax"):
            raise TablewrightError(f"objective={estimator.objective!r} is for classes. Use TableClassifier.")
        return Objective(estimator.objective, estimator.tweedie_power), (), values.try_cast("double")
    classes = distinct_values(frame, name, LIMITS["outputs"])
    position = functions.array_position(functions.lit(classes), values)
    return class_target(classes, None).objective, tuple(classes), (position - 1).cast("double")


def _labels(feature: Feature) -> Sequence[Any] | None:
    return feature.labels if isinstance(feature, TextFeature) else feature.specials if feature.nominal else None


def _train(
    rows: Any,
    kinds: Sequence[Feature],
    objective: Objective,
    constraints: Constraints,
    settings: Settings,
    workers: int,
) -> Ensemble:
    """XGBoost knows the features by position, since it refuses some characters in names."""
    try:
        from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor
    except ImportError:
        raise TablewrightError("Training on Spark needs XGBoost: pip install 'tablewright[spark,xgboost]'") from None

    by_position = [replace(feature, name=f"f{position}") for position, feature in enumerate(kinds)]
    labels = {f.name: known for f in by_position if (known := _labels(f))}
    rate, spread = rows.selectExpr("sum(weight * y) / sum(weight * exposure)", "stddev_pop(y)").first()
    schema = "x array<float>, y double, weight double, exposure double" + ", id string" * ("id" in rows.columns)
    encoded = rows.mapInArrow(lambda batches: _matrices(batches, by_position), schema)
    marked = with_hold_out(encoded, len(kinds), objective, settings.seed)
    mean_amount, n_held, n_marked = marked.selectExpr(
        "avg(weight * exposure)", "count_if(held_out)", "count(*)"
    ).first()
    stops = settings.early_stopping and workers <= n_held <= n_marked - workers
    intercept = math.log(max(rate, 1e-300)) if objective.link == "log" else 0.0
    origin, unit = target_scale(objective, settings, rate, spread)
    training = marked.selectExpr(
        "x",
        f"(y / exposure - {origin!r}D) / {float(unit)!r}D AS y",
        f"weight * exposure / {mean_amount!r}D AS weight",
        f"{intercept!r}D AS margin",
        "held_out",
    )
    parameters: dict[str, Any] = {
        "n_estimators": settings.n_estimators or (ROUNDS if stops else ROUNDS_UNCHECKED),
        "learning_rate": settings.learning_rate or RATE,
        "random_state": settings.seed % 2**31,
        "feature_names": [feature.name for feature in by_position],
        "feature_types": ["c" if feature.name in labels else "q" for feature in by_position],
    }
    is_classifier = objective.link in ("logit", "softmax")
    if not is_classifier:
        parameters["objective"] = ENGINE_OBJECTIVES[objective.name][0]
    if objective.link == "log":
        parameters["base_margin_col"] = "margin"
    if objective.name == "tweedie":
        parameters["tweedie_variance_power"] = objective.tweedie_power
    if stops:
        parameters |= {"validation_indicator_col": "held_out", "early_stopping_rounds": PATIENCE}
    parameters |= {_SPARK_NAMES.get(name, name): value for name, value in settings.engine_params.items()}
    columns = {"features_col": "x", "label_col": "y", "weight_col": "weight", "num_workers": workers}
    engine = SparkXGBClassifier if is_classifier else SparkXGBRegressor
    booster = (
        engine(verbose=False, **parameters | xgboost_parameters(constraints) | columns).fit(training).get_booster()
    )
    trained_with = "offset" if objective.link == "log" else None
    ensemble = read_ensemble(booster, labels=labels, rounds="best" if stops else "all", trained_with=trained_with)
    named = tuple(replace(found, name=kind.name) for found, kind in zip(ensemble.features, kinds, strict=True))
    # A margin takes the place of XGBoost's own intercept.
    constant = np.array([intercept]) if objective.link == "log" else origin + unit * ensemble.intercept
    return replace(ensemble, features=named, intercept=constant, members=in_target_units(ensemble.members, unit))


def _matrices(batches: Iterator[pa.RecordBatch], features: Sequence[Feature]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        matrix = np.clip(encode(features, pa.table(batch)), -_LARGEST_INPUT, _LARGEST_INPUT)
        for position, feature in enumerate(features):
            if isinstance(feature, NumericFeature) and feature.nominal:
                bins = feature.bin(matrix[:, position])
                matrix[:, position] = np.where((bins > 0) & (bins < feature.first_interval), bins - 1, np.nan)
        yield batch.select(batch.column_names[len(features) :]).add_column(0, "x", as_lists(matrix))
