"""`tablewright compile`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.model_options import Constraints, Refining, Selection, Unknowns, describe
from tablewright.cli.options import DataOption, ModelOutput, Reading, Roles
from tablewright.cli.training import read_validation_rows
from tablewright.cli.values import assignments
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input

if TYPE_CHECKING:
    from tablewright.datafiles import LabelledRows


@dataclass(frozen=True)
class Importing:
    """What another library's file may not say."""

    link: Annotated[str | None, Option(metavar="NAME", help="For a custom objective: identity, logit, log...")] = None
    trained_with: Annotated[
        str | None, Option(metavar="HOW", help="How exposure entered the training: offset, weight or none.")
    ] = None
    labels: Annotated[
        list[str] | None, Option(metavar="COLUMN=A,B", help="A category's labels, in the order of their codes.")
    ] = None
    missing_code: Annotated[float | None, Option(metavar="X", help="XGBoost's `missing`, if it was not NaN.")] = None
    rounds: Annotated[str | None, Option(metavar="WHICH", help="After XGBoost stopped early: best or all.")] = None

    def options(self) -> dict[str, Any]:
        labels = assignments("--labels", self.labels, lambda text: text.split(","), "region=north,south")
        return given(
            link=self.link, trained_with=self.trained_with, labels=labels, missing=self.missing_code, rounds=self.rounds
        )


def compile(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A model file of XGBoost, LightGBM or CatBoost.")],
    *,
    output: ModelOutput,
    data: DataOption = None,
    importing: Importing,
    constraints: Constraints,
    unknowns: Unknowns,
    refining: Refining,
    roles: Roles,
    validation: Annotated[
        Path | None, Option(metavar="DATA", help="For --directrs: rows that choose the step.")
    ] = None,
    objective: Annotated[str | None, Option(metavar="NAME", help="For --directrs: the loss to refit to.")] = None,
    selection: Selection,
    reading: Reading,
) -> None:
    """Turn another library's model into tables, and save it.

    --data gives the rows that contributions are measured against. Constraints are checked on the trees, and recorded.
    """
    from tablewright.importers.compiling import with_unknowns

    check_not_input([output], [source, data, validation])
    if refining.directrs and (data is None or roles.target is None):
        raise TablewrightError("--directrs needs the rows that the model was trained on. Add --data and --target.")
    if (validation or objective) and not refining.directrs:
        raise TablewrightError("--validation and --objective are settings of DirectRS here. Add --directrs.")
    if data is None and (roles != Roles() or selection != Selection()):
        raise TablewrightError("Options that name columns describe a data file. Add --data.")
    options = importing.options() | constraints.options()
    rows = None if data is None else _read_for(source, options, data, roles, selection, reading)
    if rows is not None and refining.directrs:
        checking = read_validation_rows(validation, rows, roles, reading)
        model = refining.refine(source, rows, checking, objective=objective, **options).model_
    else:
        model = tw.compile(source, rows and rows.X, **options)
    if rows is not None and rows.amounts is not None:
        model = model.with_reference(rows.X, rows.amounts)
    if asked := unknowns.options():  # last, since an average is taken under the weights
        model = with_unknowns(model, None if rows is None else model.encode(rows.X), **asked)
    model.save(output)
    describe(model)
    settings = model.record.settings
    if settings.get("import_check") == "passed":
        echo(
            f"The import agrees with the library on {settings['import_check_rows']:,} rows "
            f"(largest difference {settings['import_check_difference']:.1e})."
        )
    elif "import_check" in settings:
        echo(f"The check against the library was {str(settings['import_check']).rstrip('.')}.")
    echo(f"Wrote {output}.")


def _read_for(
    source: Path, options: dict[str, Any], data: Path, roles: Roles, selection: Selection, reading: Reading
) -> "LabelledRows":
    """By the model's own features, unless it needs the data to learn their names or labels."""
    from tablewright.datafiles.reader import DataFile
    from tablewright.importers import read_ensemble
    from tablewright.importers.reading import is_own_file

    titles = None
    if selection == Selection():
        with suppress(TablewrightError):  # a fault in either file comes up again below
            trees = tw.load(source) if is_own_file(source) else read_ensemble(source, **options)
            titles = DataFile(data, trees.features, **reading.options()).titles([f.name for f in trees.features])
    if titles is None:
        return roles.read(data, reading, **selection.options())
    rows = roles.read(data, reading, trees)
    if not trees.record.source.lower().startswith("lightgbm"):
        return rows
    # LightGBM stores a space in a name as an underscore, and the importer restores it from the data.
    pairs = zip(rows.X.column_names, titles, strict=True)
    return replace(
        rows, X=rows.X.rename_columns([title if title.replace(" ", "_") == name else name for name, title in pairs])
    )
