"""`tablewright fit`."""

from typer import Typer, echo

from tablewright.cli.command import add_command
from tablewright.cli.model_options import Constraints, Refining, Selection, describe
from tablewright.cli.options import DataArgument, ModelOutput, Reading, Roles
from tablewright.cli.training import (
    GroupBy,
    Positive,
    Training,
    Validation,
    read_training_rows,
    read_validation_rows,
    train,
)


def register(app: Typer) -> None:
    add_command(app, "fit", fit)


def fit(
    data: DataArgument,
    *,
    output: ModelOutput,
    roles: Roles,
    positive: Positive = None,
    validation: Validation = None,
    group_by: GroupBy = None,
    selection: Selection,
    constraints: Constraints,
    training: Training,
    refining: Refining,
    reading: Reading,
) -> None:
    """Train a model on a data file, and save it."""
    from tablewright.datafiles import check_not_input

    check_not_input([output], [data, validation])
    rows = read_training_rows(data, roles, selection, reading, group_by)
    checking = read_validation_rows(validation, rows, roles, reading)
    model, _ = train(rows, checking, positive, training.estimator(rows, roles, constraints), refining)
    model.save(output)
    describe(model, rows)
    echo(f"Wrote {output}.")
