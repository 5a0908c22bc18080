"""`tw.bands`."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.data.intake import sample_for
from tablewright.rating.listing import Listing
from tablewright.rating.plan import ACTUAL, Plan, refused_rows

_MOST_ROWS = 2_000_000
_NUMBERS = ("share", "events", "value", "low", "high", "points")


def bands(
    model: Any,
    data: Any = None,
    target: Any = None,
    exposure: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> pa.Table:
    """A row for each band of each table, as the report, the workbook and the CSV files show them.

    The columns are `table`, `band`, `rows`, `share`, `events`, `value`, `low`, `high` and `points`; a model with linear
    terms also has `slope` and `pivot`, and `slope_2` and so on for a table's later features.
    `value` and its 95% interval are on the link scale, centred on the reference.
    What is not known is null. The schema's metadata holds `base` and, for a scorecard, `base_points`.

    Args:
        model: A model of one score, a fitted estimator or the path of a model file.
        data: Rows to count. Without them, `share` is that of the reference.
        target: With the next two, a value for each row or the name of a column. It gives the events and intervals.
        exposure: For a model of a rate. `share` is then of the exposure.
        sample_weight: The weight of each row.
        offset: The numbers that the model was fitted on top of, which its intervals must allow for.
    """
    plan = Plan.of(model, data, target, sample_weight, exposure, exact=False, most_rows=_MOST_ROWS)
    if offset is not None and data is not None:
        plan = replace(plan, sample=sample_for(plan.model, data, target, sample_weight, exposure, offset=offset))
    filing = plan.filing
    places = sorted({slope.table.columns.index(slope.column) for slope in filing.slopes})
    numbers = [*_NUMBERS, *(name for place in places for name in _slope_columns(place))]
    schema = pa.schema(
        {"table": pa.string(), "band": pa.string(), "rows": pa.int64()} | dict.fromkeys(numbers, pa.float64())
    )
    parts = []
    for table in plan.tables:
        found = _columns(plan, table)
        columns = [pa.array(found.get(f.name, [None] * len(table)), f.type, from_pandas=True) for f in schema]
        parts.append(pa.record_batch(columns, schema=schema))
    bases = {"base": filing.base} | ({"base_points": filing.base_points} if plan.model.card else {})
    listed = pa.Table.from_batches(parts, schema).combine_chunks()
    return listed.replace_schema_metadata({name: json.dumps(value) for name, value in bases.items()})


def _columns(plan: Plan, table: Listing) -> dict[str, Any]:
    model, filing, size = plan.model, plan.filing, len(table)
    answered = np.where(np.isin(np.arange(size), list(refused_rows(model, table))), np.nan, 1.0)
    found: dict[str, Any] = {"table": [table.name] * size, "band": list(map(table.words, range(size)))}
    found["value"] = table.values * answered
    if model.card:
        found["points"] = filing.points(table) * answered
    if plan.sample and plan.bins is not None:
        rows, amounts = table.locate(plan.bins), plan.sample.amounts
        found |= {"rows": np.bincount(rows, minlength=size), "share": np.bincount(rows, amounts, size) / amounts.sum()}
        if ACTUAL in plan.totals:
            counts_goods = model.card and not model.card.scale.bad_is_positive
            found["events"] = np.bincount(
                rows, amounts - plan.totals[ACTUAL] if counts_goods else plan.totals[ACTUAL], size
            )
    elif model.reference and len(table.columns) == 1:
        found["share"] = table.shares(model.reference)
    if interval := plan.intervals.get(table):
        found |= interval._asdict()
    for slope in filing.slopes:
        if slope.table is table:
            parts = np.where(slope.per_unit != 0, [slope.per_unit, slope.pivot], np.nan)
            found |= dict(zip(_slope_columns(table.columns.index(slope.column)), parts, strict=True))
    return found


def _slope_columns(place: int) -> tuple[str, str]:
    return (f"slope_{place + 1}", f"pivot_{place + 1}") if place else ("slope", "pivot")
