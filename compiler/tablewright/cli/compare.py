"""`tablewright compare`."""

import io
from pathlib import Path
from typing import Annotated

from typer import Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.model_options import Constraints, Selection
from tablewright.cli.options import DataArgument, Reading, Roles
from tablewright.cli.training import GroupBy, Training, read_training_rows
from tablewright.cli.values import groups
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import write_atomically


def compare(
    data: DataArgument,
    *,
    roles: Roles,
    group: Annotated[
        list[str] | None, Option(metavar="A,B", help="A group of the grouped model. By default, your constraints.")
    ] = None,
    sizes: Annotated[
        bool, Option("--sizes", help="Compare sizes, from a card up to the free model. --rules implies it.")
    ] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw loss against size, as PNG, SVG or PDF.")] = None,
    cv: Annotated[int | None, Option("--cv", "--folds", metavar="N", help="The number of folds.")] = None,
    group_by: GroupBy = None,
    selection: Selection,
    constraints: Constraints,
    training: Training,
    reading: Reading,
) -> None:
    """Show what interactions buy, or what rules cost.

    Cross-validates additive, grouped and unconstrained models or, with --sizes, models under tighter and looser rules.
    Prints the loss and size of each.
    """

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise TablewrightError(f"--plot cannot write {plot.name!r}. End the name with .png, .svg or .pdf.")
    if sizes and group:
        raise TablewrightError("--group compares interactions, and --sizes compares rules. Keep one of them.")
    rows = read_training_rows(data, roles, selection, reading, group_by)
    estimator = training.estimator(rows, roles, constraints)
    options = given(groups=groups(group), cv=cv, sample_weight=rows.sample_weight, exposure=rows.exposure)
    comparing = tw.compare_sizes if sizes or (training.rules and not group) else tw.compare_interactions
    comparison = comparing(estimator, rows.X, rows.y, group_by=rows.groups, **options)
    echo(f"\n{comparison}")
    if plot:
        comparison.plot().savefig(image := io.BytesIO(), format=plot.suffix[1:].lower())
        write_atomically(plot, image.getvalue())
        echo(f"Wrote {plot}.")
