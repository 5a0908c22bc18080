"""Cards and plans from a Spark DataFrame. A few hundred cells need no cluster, so the driver fits them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from tablewright.algebra.valid_ranges import stated_ranges, training_ranges
from tablewright.data.rules import Rules
from tablewright.rating.filing import as_filed
from tablewright.spark.holding_out import balanced_in_spark
from tablewright.spark.survey import extremes_in_spark, reference_in_spark, weight_summary
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.record import ReferenceRows

MOST_COLLECTED_VALUES = 30_000_000
_STANDARD_ERRORS = 5.0  # by which a band's share of a sample must pass the limit, to keep it among all the rows


def fit_on_driver(
    estimator: Any, rows: Any, kinds: Sequence[Feature], classes: tuple[Any, ...], has_exposure: bool, seed: int
) -> Model:
    """`rows` has the columns f0, f1 and so on, then y, weight, exposure and perhaps id."""
    names, n_rows = [feature.name for feature in kinds], rows.count()
    share = MOST_COLLECTED_VALUES / len(rows.columns) / n_rows
    table = (rows if share >= 1 else rows.sample(fraction=share, seed=seed)).toArrow()
    y, weights, exposure = (table[name].to_numpy() for name in ("y", "weight", "exposure"))
    local = clone(estimator)
    if share < 1:
        amounts, rules = weights * exposure, Rules.of(estimator.rules)
        least = _with_margin(rules.min_band_share, amounts.sum() ** 2 / (amounts @ amounts))
        ranges = training_ranges(kinds, extremes_in_spark(kinds, rows)) | stated_ranges(kinds, estimator.valid_ranges)
        local.set_params(rules=replace(rules, min_band_share=least), valid_ranges=ranges)
    local.fit(
        pa.table(table.columns[: len(names)], names),
        np.array(classes)[y.astype(np.intp)] if classes else y,
        weights,
        exposure if has_exposure else None,
        groups=table["id"].to_numpy() if "id" in table.column_names else None,
    )
    model: Model = local.model_
    if share >= 1:
        return model

    by_position = [replace(feature, name=f"f{names.index(feature.name)}") for feature in model.features]
    reference, seen = reference_in_spark(by_position, rows, rows["weight"] * rows["exposure"])
    record = model.record.replace(
        training_rows=(seen,),
        reference_rows=ReferenceRows.of(seen.count, weight_summary(rows)),
        settings=model.record.settings | {"sampled_rows": len(table)},
    )
    model = as_filed(replace(model, record=record, reference=reference), is_pure=True)
    used = rows.select(*(feature.name for feature in by_position), "y", "weight", "exposure")
    return model if model.link == "identity" else balanced_in_spark(model, used)


def _with_margin(least: Any, n_rows: float) -> Any:
    if isinstance(least, Mapping):
        return {name: _with_margin(share, n_rows) for name, share in {"*": Rules.min_band_share, **least}.items()}
    return least and least + _STANDARD_ERRORS * float(np.sqrt(least / n_rows))
