"""`tablewright compare`."""

from typing import Annotated

from typer import Option, Typer, echo

import tablewright as tw
from tablewright.cli.command import add_command, given
from tablewright.cli.model_options import Constraints, Selection
from tablewright.cli.options import DataArgument, Reading, Roles
from tablewright.cli.training import GroupBy, Training, read_training_rows
from tablewright.cli.values import groups


def register(app: Typer) -> None:
    add_command(app, "compare", compare)


def compare(
    data: DataArgument,
    *,
    roles: Roles,
    group: Annotated[
        list[str] | None, Option(metavar="A,B", help="A group of the grouped model. By default, your constraints.")
    ] = None,
    cv: Annotated[int | None, Option("--cv", "--folds", metavar="N", help="The number of folds.")] = None,
    group_by: GroupBy = None,
    selection: Selection,
    constraints: Constraints,
    training: Training,
    reading: Reading,
) -> None:
    """Show what interactions buy.

    Cross-validates additive, grouped and unconstrained models, and prints the loss and size of each.
    """
    rows = read_training_rows(data, roles, selection, reading, group_by)
    estimator = training.estimator(rows, roles, constraints)
    options = given(groups=groups(group), cv=cv, sample_weight=rows.sample_weight, exposure=rows.exposure)
    echo(f"\n{tw.compare_interactions(estimator, rows.X, rows.y, group_by=rows.groups, **options)}")
