"""`tablewright workbook export` and `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import tablewright as tw
from tablewright.cli.options import DataOption, Exposure, ModelArgument, ModelOutput, Reading, Roles, Weight
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input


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

    check_not_input([output], [model_path, data])
    if csv == (output.suffix.lower() == ".xlsx") or output.suffix.lower() == ".csv":
        raise TablewrightError(f"Cannot write {output}. Give -o a name that ends in .xlsx, or a folder with --csv.")
    model = tw.load(model_path)
    arguments = roles.arguments(data, reading, model)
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
    weight: Weight = None,
    exposure: Exposure = None,
    reading: Reading,
) -> None:
    """Make a model of a workbook's selected values and bands. --data gives the reference for new boundaries."""
    from tablewright.review.workbook.importing import exported_model

    check_not_input([output], [workbook, data])
    parent = exported_model(workbook)
    arguments = Roles(weight=weight, exposure=exposure).arguments(data, reading, parent)
    model = tw.import_workbook(workbook, lift=lift or (), **arguments)
    model.save(output)
    edited = model.hash != parent.hash and model.record.settings["edited_in_workbook"]
    echo(f"Edited: {edited}." if edited else "Nothing was edited: this is the model that was exported.")
    echo(f"Wrote {output}.")
