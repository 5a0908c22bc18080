"""`tablewright fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from tablewright.cli.model_options import Constraints, Refining, Selection, describe
from tablewright.cli.options import DataArgument, ModelOutput, Reading, Roles
from tablewright.cli.training import (
    GroupBy,
    Positive,
    Recipe,
    Training,
    Validation,
    read_training_rows,
    read_validation_rows,
)
from tablewright.cli.values import split_names
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input


def fit(
    data: DataArgument,
    *,
    output: ModelOutput,
    roles: Roles,
    positive: Positive = None,
    validation: Validation = None,
    group_by: GroupBy = None,
    offset: Annotated[
        str | None, Option(metavar="COLUMN|MODEL", help="What to fit on top of: link-scale numbers, or a .json model.")
    ] = None,
    frozen: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Features of the offset model to fit nothing on.")
    ] = None,
    selection: Selection,
    constraints: Constraints,
    training: Training,
    refining: Refining,
    reading: Reading,
) -> None:
    """Train a model on a data file, and save it."""

    start = Path(offset) if offset and offset.lower().endswith(".json") else None
    check_not_input([output], [data, validation, start])
    if offset and not start and refining.directrs:
        raise TablewrightError("DirectRS cannot follow a column of offsets. Give the offset as a model.")
    rows = read_training_rows(data, roles, selection, reading, group_by, None if start else offset)
    checking = read_validation_rows(validation, rows, roles, reading)
    estimator = training.estimator(rows, roles, constraints)
    model, _ = Recipe(estimator, checking, positive, refining, start, split_names(frozen)).train(rows)
    model.save(output)
    describe(model, rows)
    echo(f"Wrote {output}.")
