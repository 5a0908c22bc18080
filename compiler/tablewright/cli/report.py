"""`tablewright report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, echo

import tablewright as tw
from tablewright.cli.evaluate import Questions
from tablewright.cli.options import DataOption, ModelArgument, Reading, Roles
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input

HeldOut = Annotated[Path | None, Option(metavar="DATA", help="Rows that had no part in making the model.")]


def report(
    model_path: ModelArgument,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")] = Path("report.html"),
    data: DataOption = None,
    held_out: HeldOut = None,
    validation: Annotated[Path | None, Option(metavar="DATA", help="Rows that helped to choose the model.")] = None,
    roles: Roles,
    verify: Annotated[
        list[Path] | None, Option(metavar="ARTIFACT", help="An export to run on generated rows, for the record.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading of the report.")] = None,
    questions: Questions,
    reading: Reading,
) -> None:
    """Write one offline HTML file of evidence about a model.

    Exits with 1 if an export that it verifies disagrees with the model.
    """

    files = (data, validation, held_out)
    if not any(files) and roles != Roles():
        raise TablewrightError("--target, --weight and --exposure name columns of the data. Add --data or --held-out.")
    check_not_input([output], [model_path, *files, questions.baseline, *(verify or ())])
    model, columns = tw.load(model_path), (roles.target, roles.weight, roles.exposure)
    rows, checking, unseen = (path and (path, *columns) for path in files)
    X, y, weights, exposure = rows or (None,) * 4
    results = [tw.verify(model, artifact) for artifact in verify or ()]
    options: dict[str, Any] = {"validation": checking, "held_out": unseen, **questions.options(), **reading.options()}
    tw.report(
        model, output, X, y, sample_weight=weights, exposure=exposure, verifications=results, title=title, **options
    )
    for result in results:
        echo(result)
    echo(f"Wrote {output}.")
    raise Exit(int(any(result.status == "failed" for result in results)))
