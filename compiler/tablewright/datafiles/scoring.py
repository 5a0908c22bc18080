"""Scores a file of any length in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from tablewright.algebra.derivation import as_model
from tablewright.datafiles.cells import Batch, ReadOptions, note
from tablewright.datafiles.numbers import is_number_type
from tablewright.datafiles.reader import DataFile
from tablewright.datafiles.writing import table_writer
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import PathLike, check_not_input
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS, Output
from tablewright_runtime.summary import unknown_rule_line
from tablewright_runtime.unknowns import unknown_mask

_EXAMPLES_KEPT = 3


@dataclass
class ScoredFile:
    """What `score_file` met on its way."""

    rows: int = 0
    rows_with_unseen: int = 0  # with any input that training never saw
    unseen_by_feature: Counter[str] = field(default_factory=Counter)
    unseen_examples: dict[str, list[object]] = field(default_factory=dict)  # None is a blank
    rule: str | None = None  # what became of them

    def __str__(self) -> str:
        lines = [f"Scored {self.rows:,} rows, of which {self.rows_with_unseen:,} had an input that training never saw."]
        for name, count in self.unseen_by_feature.most_common():
            examples = ("a blank" if value is None else repr(value) for value in self.unseen_examples[name])
            lines.append(f"  {name}: {count:,} unseen, such as {', '.join(examples)}")
        return "\n".join([*lines, self.rule] if self.rule and self.rows_with_unseen else lines)


def score_file(
    model: Any,
    data: PathLike,
    output: PathLike | None,
    *,
    outputs: Sequence[str] = DEFAULT_OUTPUTS,
    keys: Sequence[str] | None = None,
    exposure: str | None = None,
    n_jobs: int | None = None,
    **options: Unpack[ReadOptions],
) -> ScoredFile:
    """Writes `keys` as the file has them, then `outputs`, one row for each row of `data` and in its order.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        data: A CSV, TSV, Parquet or xlsx file.
        output: The file to write, or None for standard output.
        outputs: The results to give: "prediction", "raw", "contributions", "unknowns", and a card's "points", "grade"
            and "reasons".
        keys: Columns to copy. By default, those that the model does not use.
        exposure: A column that multiplies the prediction.
        n_jobs: Threads. By default, one for each core.
        **options: Answers to what a file can leave open: `decimal`, `encoding`, `missing`, `sheet`, `text`, `numeric`.
    """
    model = as_model(model)
    check_not_input([output], [data])
    chosen = model.outputs(outputs, exposure)
    amounts = [] if exposure is None else [exposure]
    file = DataFile(data, model.features, [*(keys or ()), *amounts], **options)
    if exposure is None and "prediction" in outputs and model.record.trained_with == "offset":
        note("The predictions are rates per unit of exposure. For totals, name its column with --exposure.")
    fields = [(name, _type_of(part)) for part in chosen for name in part.columns]
    scored = ScoredFile(rule=unknown_rule_line(model.record))
    with file.batches("Scoring") as batches:
        no_rows = next(batches)
        key_positions = _key_positions(file, no_rows, model, keys, {name for name, _ in fields})
        schema = pa.schema([*((name, no_rows.values.column(at).type) for name, at in key_positions), *fields])
        with table_writer(output, schema) as write:
            for batch in batches:
                table = file.convert(batch, amounts=amounts)
                rows = model.encode(table)
                exposures = None if exposure is None else file.amounts(batch, table, exposure)
                columns = [batch.values.column(position) for _, position in key_positions]
                for part in chosen:
                    columns += _result_columns(model, part, rows, n_jobs, exposures)
                write(pa.Table.from_arrays(columns, schema=schema))
                _count_unseen(scored, model, table, rows, n_jobs)
    return scored


def _key_positions(
    file: DataFile, no_rows: Batch, model: Model, keys: Sequence[str] | None, results: set[str]
) -> list[tuple[str, int]]:
    if keys is None:
        used = set(file.find(model.feature_names).values())
        found = [(title.strip(), at) for at, title in enumerate(file.source.header) if title.strip() and at not in used]
    else:
        found = list(file.find(keys).items())
    positions = []
    for name, position in found:
        kind = no_rows.values.column(position).type
        if name not in results and _is_writable(kind):
            positions.append((name, position))
        elif keys is not None:
            problem = "is also the name of a result" if name in results else f"holds {kind}"
            raise TablewrightError(f"The key {name!r} {problem}. Choose another key, or change it in {file.path}.")
    return positions


def _is_writable(kind: pa.DataType) -> bool:
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return bool(is_text or is_number_type(kind) or pa.types.is_temporal(kind))


def _result_columns(
    model: Model, output: Output, rows: Floats, n_jobs: int | None, exposure: Floats | None
) -> list[pa.Array]:
    results = model.evaluate(output, rows, n_jobs, exposure).reshape(len(rows), len(output.columns))
    return [pa.array(column, _type_of(output), from_pandas=bool(output.refusal)) for column in results.T]


def _type_of(output: Output) -> pa.DataType:
    return pa.string() if output.is_text else pa.int64() if output.name == "unknowns" else pa.float64()


def _count_unseen(scored: ScoredFile, model: Model, table: pa.Table, rows: Floats, n_jobs: int | None) -> None:
    flagged = np.flatnonzero(model.evaluate(model.output("unknowns"), rows, n_jobs))
    for feature, values in zip(model.checked_features, rows[flagged].T, strict=True):
        if len(unseen := flagged[unknown_mask(feature)[feature.bin(values)]]):
            scored.unseen_by_feature[feature.name] += len(unseen)
            examples = table[feature.name].take(unseen).unique()[:_EXAMPLES_KEPT].to_pylist()
            blanked = (None if value == "" or value != value else value for value in examples)
            scored.unseen_examples.setdefault(feature.name, list(dict.fromkeys(blanked)))
    scored.rows += len(rows)
    scored.rows_with_unseen += len(flagged)
