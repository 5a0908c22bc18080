"""`score_spark`."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tablewright.algebra.derivation import as_model
from tablewright.spark.frames import is_text, numbered, require_columns
from tablewright.targets.sql import export_sql
from tablewright_runtime.errors import TablewrightError, listed, require_known
from tablewright_runtime.outputs import DEFAULT_OUTPUTS

METHODS = ("runtime", "sql")


def score_spark(
    model: Any,
    frame: Any,
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    method: str = "runtime",
) -> Any:
    """The DataFrame with a column for each output added.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        frame: The rows to score.
        outputs: The results to give: "prediction", "raw", "contributions", "unknowns", and a card's "points", "grade"
            and "reasons".
        exposure: A column that multiplies the prediction.
        method: "runtime" is the faster for large models, and needs Tablewright on the workers; "sql" does not.
    """
    model = as_model(model)
    require_known("method", method, METHODS)
    chosen = model.outputs(outputs, exposure)
    inputs = list(dict.fromkeys([*model.feature_names, *filter(None, [exposure])]))
    require_columns(frame, inputs)
    for name in inputs:
        is_text(frame, name)
    added = {column: output.is_text for output in chosen for column in output.columns}
    if taken := [name for name in frame.columns if name.lower() in map(str.lower, added)]:
        raise TablewrightError(f"The DataFrame already has the column {listed(taken)}. Drop or rename it.")
    names = [output.name for output in chosen]
    if method == "sql":
        text = export_sql(model, "spark", "data", frame.columns, outputs=names, exposure=exposure)
        template = text.replace("{", "{{").replace("}", "}}").replace("\n  FROM `data` AS", "\n  FROM {frame} AS")
        return frame.sparkSession.sql(template, frame=frame)

    from pyspark.sql.types import DoubleType, StringType, StructField, StructType

    given = frame.columns

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            batch = batch.rename_columns(given)
            rows = model.encode(pa.table(batch.select(inputs)))
            amounts = None if exposure is None else pa.chunked_array([batch[exposure]])
            for output in map(model.output, names):
                results = model.evaluate(output, rows, 1, amounts).reshape(len(rows), len(output.columns))
                kind = pa.string() if output.is_text else None
                for name, values in zip(output.columns, results.T, strict=True):
                    batch = batch.append_column(name, pa.array(values, kind, from_pandas=bool(output.refusal)))
            yield batch

    fields = [StructField(name, StringType() if text else DoubleType()) for name, text in added.items()]
    return numbered(frame).mapInArrow(score, StructType([*frame.schema.fields, *fields]))
