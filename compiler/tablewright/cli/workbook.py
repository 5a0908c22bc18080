"""`tablewright workbook export` and `import`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import tablewright as tw
from tablewright.cli.command import add_command
from tablewright.cli.options import DataOption, ModelArgument, ModelOutput, Reading, Roles
from tablewright_runtime.errors import TablewrightError


def register(app: Typer) -> None:
    group = Typer(
        help="Review and edit a model's tables in a spreadsheet.", no_args_is_help=True, rich_markup_mode=None
    )
    add_command(group, "export", export)
    add_command(group, "import", import_)
    app.add_typer(group, name="workbook")


def export(
    model_path: ModelArgument,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="PATH", help="An .xlsx file, or with --csv a folder.")],
    csv: Annotated[bool, Option("--csv", help="Write a CSV file for each table.")] = False,
    data: DataOption = None,
    roles: Roles,
    reading: Reading,
) -> None:
    """Write rating tables as a workbook with a calculator, or as CSV files."""
    from tablewright.datafiles import check_not_input

    check_not_input([output], [model_path, data])
    if csv == (output.suffix.lower() == ".xlsx") or output.suffix.lower() == ".csv":
        raise TablewrightError(f"Cannot write {output}. Give -o a name that ends in .xlsx, or a folder with --csv.")
    model = tw.load(model_path)
    if data is None:
        arguments: dict[str, Any] = {"target": roles.target, "exposure": roles.exposure, "sample_weight": roles.weight}
    else:
        rows = roles.read(data, reading, model)
        arguments = {"data": rows.X, "target": rows.y, "exposure": rows.exposure, "sample_weight": rows.sample_weight}
    if csv:
        echo(f"Wrote {len(tw.export_csv(model, output, **arguments))} files in {output}.")
    else:
        echo(f"Wrote {tw.export_workbook(model, output, **arguments)}.")


def import_(
    workbook: Annotated[Path, Argument(metavar="WORKBOOK", help="A workbook that `export` wrote, with your edits.")],
    *,
    output: ModelOutput,
    lift: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A monotone constraint that the edits may break.")
    ] = None,
    data: DataOption = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The weight of each row.")] = None,
    exposure: Annotated[str | None, Option(metavar="COLUMN", help="The exposure of each row.")] = None,
    reading: Reading,
) -> None:
    """Make a model of a workbook's selected values and bands. --data gives the reference for new boundaries."""
    from tablewright.datafiles import check_not_input
    from tablewright.review.workbook.importing import exported_model

    check_not_input([output], [workbook, data])
    parent = exported_model(workbook)
    if data is None:
        arguments: dict[str, Any] = {"exposure": exposure, "sample_weight": weight}
    else:
        rows = Roles(weight=weight, exposure=exposure).read(data, reading, parent)
        arguments = {"data": rows.X, "exposure": rows.exposure, "sample_weight": rows.sample_weight}
    model = tw.import_workbook(workbook, lift=lift or (), **arguments)
    model.save(output)
    edited = model.hash != parent.hash and model.record.settings["edited_in_workbook"]
    echo(f"Edited: {edited}." if edited else "Nothing was edited: this is the model that was exported.")
    echo(f"Wrote {output}.")
