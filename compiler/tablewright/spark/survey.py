"""What training needs to know about a DataFrame, worked out in Spark."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.algebra.valid_ranges import has_range
from tablewright.data.binning import MAX_BINS
from tablewright.data.objectives import Objective
from tablewright.spark.frames import column, is_text, numbered
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, Reference, TextFeature, bin_rows
from tablewright_runtime.record import HEAVIEST_ROWS, TrainingRows, WeightSummary


def distinct_values(frame: Any, name: str, most: int) -> list[Any]:
    """In order, without the missing ones."""
    values = column(frame, name)
    if is_text(frame, name):
        values = values.cast("binary")  # whatever the collation
    found = [row[0] for row in frame.select(values).dropna().distinct().limit(most + 1).collect()]
    if len(found) > most:
        raise TablewrightError(f"{name!r} has more than {most:,} distinct values. Group them, or leave it out.")
    return sorted(bytes(value).decode() if isinstance(value, bytes | bytearray) else value for value in found)


def features_of(frame: Any, names: Sequence[str], coded: set[int]) -> tuple[Feature, ...]:
    """With every label, and no cuts yet. `coded` are the positions of numbers that name categories."""
    features: list[Feature] = []
    for position, name in enumerate(names):
        if is_text(frame, name):
            features.append(TextFeature(name, tuple(filter(None, distinct_values(frame, name, MAX_BINS)))))
        elif position in coded:
            codes = tuple(filter(np.isfinite, map(float, distinct_values(frame, name, MAX_BINS))))
            features.append(NumericFeature(name, specials=codes, nominal=True))
        else:
            features.append(NumericFeature(name))
    return tuple(features)


def check_rows(rows: Any, objective: Objective) -> None:
    """`rows` has the columns y, weight and exposure."""
    finite = "abs({}) < double('inf')"
    rules = {
        f"{finite.format('y')}": "The target is missing, NaN or infinite",
        f"weight >= 0 AND {finite.format('weight')}": "The weight is missing, negative or infinite",
        f"exposure >= 0 AND {finite.format('exposure')}": "The exposure is missing, negative or infinite",
        "exposure > 0 OR y = 0": "The exposure is 0 but the target is not",
    }
    if objective.link == "log":
        rules["y > 0" if objective.name == "gamma" else "y >= 0"] = f"The target is too low for {objective.name}"
    counts = (f"count_if(NOT coalesce({rule}, false))" for rule in rules)
    usable, *broken = rows.selectExpr("count_if(weight * exposure > 0)", *counts).first()
    for count, fault in zip(broken, rules.values(), strict=True):
        if count:
            raise TablewrightError(f"{fault} in {count:,} rows. Fix or drop them.")
    if not usable:
        raise TablewrightError("The DataFrame has no rows with any weight. Give at least one.")


def weight_summary(rows: Any) -> WeightSummary:
    """`rows` has the columns weight and exposure."""
    amounts = rows.selectExpr("weight * exposure AS amount")
    total, lightest = amounts.selectExpr("sum(amount)", "min(amount)").first()
    heaviest = amounts.orderBy("amount", ascending=False).take(HEAVIEST_ROWS)
    return WeightSummary(total, lightest, np.ravel(heaviest))


def extremes_in_spark(features: Sequence[Feature], rows: Any) -> Floats:
    """Rows [4, F] with the range of each number, and of its finite values. `rows` has the columns f0, f1 and so on."""
    ends = []
    for position, feature in enumerate(features):
        x = f"CAST(f{position} AS double)" if has_range(feature) else "CAST(NULL AS double)"
        tests = (f"NOT isnan({x})", f"abs({x}) < double('inf')")
        ends += [f"{end}(CASE WHEN {test} THEN {x} END)" for test in tests for end in ("min", "max")]
    return np.array(rows.selectExpr(*ends).first(), np.float64).reshape(-1, 4).T


def reference_in_spark(features: Sequence[Feature], frame: Any, amount: Any) -> tuple[Reference, TrainingRows]:
    """Each worker adds up `amount` by bin, so the driver gets only totals."""

    def totals(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        total, seen = np.zeros(sum(feature.n_bins for feature in features)), TrainingRows(0, "0")
        for batch in batches:
            rows = encode(features, pa.table(batch.columns[:-1], [f.name for f in features]))
            bins, weights = bin_rows(features, rows), batch.column(len(features)).to_numpy()
            total += np.concatenate([np.bincount(b, weights, f.n_bins) for f, b in zip(features, bins, strict=True)])
            seen += TrainingRows.of(rows[weights > 0])
        yield pa.record_batch({"total": [total], "count": [seen.count], "fingerprint": [seen.fingerprint]})

    inputs = numbered(frame.select(*(column(frame, feature.name) for feature in features), amount))
    total, seen = np.zeros(1), TrainingRows(0, "0")
    for part in inputs.mapInArrow(totals, "total array<double>, count long, fingerprint string").collect():
        total, seen = total + part[0], seen + TrainingRows(*part[1:])
    parts = np.split(total, np.cumsum([feature.n_bins for feature in features])[:-1])
    return tuple(part / part.sum() for part in parts), seen
