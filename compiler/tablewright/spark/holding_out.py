"""The hold-out and the totals of training, worked out in Spark.

Rows have the columns x (an array of encoded features), y, weight and exposure.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.data.objectives import Objective
from tablewright.data.observations import observations
from tablewright.data.samples import Sample
from tablewright.fitting.totals import balancing_shift, raw_scores, shifted, totals
from tablewright.train.stopping import FOLDS
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import encode
from tablewright_runtime.model import Model

_MOST_COLLECTED_VALUES = 1_000_000


def with_hold_out(rows: Any, n_features: int, objective: Objective, seed: int) -> Any:
    """Equal rows as one, with a column held_out. Where they are few, the driver tells counts from copies."""
    if "id" in rows.columns:
        key = "CASE WHEN id IS NULL THEN xxhash64(x, y) ELSE xxhash64(id) END"
        return rows.selectExpr("*", f"pmod(xxhash64({key}, {seed}), {FOLDS}) = 0 AS held_out")
    merged = rows.groupBy("x", "y", "exposure").sum("weight").withColumnRenamed("sum(weight)", "weight")
    most = _MOST_COLLECTED_VALUES // n_features
    table = merged.limit(most + 1).toArrow()
    if len(table) > most:
        return merged.selectExpr("*", f"pmod(xxhash64(x, {seed}), {FOLDS}) = 0 AS held_out")
    matrix = np.asarray(table["x"].combine_chunks().flatten(), np.float64).reshape(-1, n_features)
    y, weights, exposure = (table[name].to_numpy() for name in ("y", "weight", "exposure"))
    order = np.lexsort([*matrix.T, y, exposure])  # Spark's own is not repeatable
    sample, _ = observations(Sample(matrix, y, weights, exposure).take(order), objective, seed)
    held_out = np.zeros(len(sample), np.bool_)
    held_out[sample.folds(FOLDS, objective.link in ("logit", "softmax"), np.random.default_rng(seed))[0]] = True
    columns = {"x": as_lists(sample.rows), "y": sample.y, "weight": sample.weights, "exposure": sample.exposure}
    return rows.sparkSession.createDataFrame(pa.table(columns | {"held_out": held_out}))


def as_lists(matrix: Floats) -> pa.ListArray:
    ends = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, matrix.astype(np.float32).ravel())


def balanced_in_spark(model: Model, rows: Any) -> Model:
    """With the training total. Here the features are the first columns of `rows`, as they came."""
    n_outputs = model.sums.n_outputs

    def totals_after(shift: Floats) -> Floats:
        def summed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            total = np.zeros((n_outputs + 2, n_outputs))
            for batch in filter(len, batches):
                encoded = encode(model.features, pa.table(batch.columns[: len(model.features)], model.feature_names))
                sample = Sample(encoded, *(batch[name].to_numpy() for name in ("y", "weight", "exposure")))
                total += totals(model.link, raw_scores(model, encoded, 1) + shift, sample)
            yield pa.record_batch({"total": [total.ravel()]})

        parts = rows.mapInArrow(summed, "total array<double>").collect()
        return np.asarray(np.sum([part.total for part in parts], axis=0)).reshape(-1, n_outputs)

    return shifted(model, balancing_shift(model.link, n_outputs, totals_after))
