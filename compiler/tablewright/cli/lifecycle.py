"""`tablewright combine`, `fix`, `refit` and `calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.options import DataArgument, ModelArgument, ModelOutput, Reading, Roles
from tablewright.cli.printing import save_and_summarise
from tablewright.cli.values import assignments, split_names
from tablewright_runtime.files import check_not_input


def combine(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Tablewright model files with one link.")],
    *,
    output: ModelOutput,
    factor: Annotated[float | None, Option(metavar="X", help="Multiplies the prediction, as a loading does.")] = None,
) -> None:
    """Multiply log-link models, or add others, exactly."""
    check_not_input([output], models)
    save_and_summarise(tw.combine(models, **given(factor=factor)), output)


def fix(
    model_path: ModelArgument,
    values: Annotated[list[str], Argument(metavar="NAME=VALUE...", help="Such as year=2024; NAME= for missing.")],
    *,
    output: ModelOutput,
) -> None:
    """Hold features at a value, and remove them from the inputs."""
    check_not_input([output], [model_path])
    save_and_summarise(
        tw.fix(model_path, assignments("fix", values, lambda text: text or None, "year=2024") or {}), output
    )


def refit(
    model_path: ModelArgument,
    data: DataArgument,
    *,
    output: ModelOutput,
    roles: Roles,
    frozen: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Features whose tables keep their values.")
    ] = None,
    frozen_table: Annotated[
        list[str] | None, Option(metavar="NAMES", help="The features of one table that keeps its values.")
    ] = None,
    penalty: Annotated[
        float | None, Option(metavar="X", help="Multiplies the pull toward the old values; 0 for none.")
    ] = None,
    group_by: Annotated[str | None, Option(metavar="COLUMN", help="An id that related rows share.")] = None,
    offset: Annotated[str | None, Option(metavar="COLUMN", help="Numbers to add to the raw score.")] = None,
    reading: Reading,
) -> None:
    """Estimate a model's values again on new rows, keeping its bands."""
    check_not_input([output], [model_path, data])
    model = tw.load(model_path)
    rows = roles.read(data, reading, model, **given(group_by=group_by, offset=offset))
    held = [*split_names(frozen), *(split_names([table]) for table in frozen_table or ())]
    options = given(penalty=penalty, groups=rows.groups, offset=rows.offset)
    save_and_summarise(tw.refit(model, rows.X, rows.y, held, rows.exposure, rows.sample_weight, **options), output)


def calibrate(
    model_path: ModelArgument,
    data: DataArgument,
    *,
    output: ModelOutput,
    mean: Annotated[float | None, Option(metavar="X", help="The mean prediction that the rows are to have.")] = None,
    roles: Roles,
    loss_ratio: Annotated[
        float | None, Option(metavar="X", help="The target's total over the predictions'; by default, 1.")
    ] = None,
    reading: Reading,
) -> None:
    """Move a model's level, to a stated mean or to new outcomes."""
    check_not_input([output], [model_path, data])
    model = tw.load(model_path)
    rows = roles.read(data, reading, model)
    moved = tw.calibrate(model, rows.X, mean, rows.y, rows.exposure, rows.sample_weight, loss_ratio=loss_ratio)
    moved.save(output)
    echo(f"{moved.record.note}\nWrote {output}.")
