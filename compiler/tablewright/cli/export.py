"""`tablewright export`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer, echo

import tablewright as tw
from tablewright.cli.command import add_command, given
from tablewright.cli.options import ModelArgument, Outputs, output_names
from tablewright.cli.values import assignments
from tablewright_runtime.errors import TablewrightError, suggest

if TYPE_CHECKING:
    from tablewright_runtime.model import Model

_TARGET_OF_SUFFIX = {".c": "c", ".h": "c", ".onnx": "onnx", ".sql": "sql"}


def register(app: Typer) -> None:
    add_command(app, "export", export)


@dataclass(frozen=True)
class Sql:
    dialect: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="SQL: duckdb (the default), sqlite, postgres, mysql, clickhouse, spark, bigquery, snowflake "
            "or sqlserver.",
        ),
    ] = None
    form: Annotated[
        str | None, Option(metavar="NAME", help="SQL: select (the default), view, dbt, tables or check.")
    ] = None
    source: Annotated[str | None, Option(metavar="TABLE", help="SQL: the table to score; by default, data.")] = None
    schema: Annotated[str | None, Option(metavar="NAME", help="SQL: that table's schema.")] = None
    keys: Annotated[list[str] | None, Option("--key", metavar="COLUMN", help="SQL: a column to pass through.")] = None
    columns: Annotated[
        list[str] | None,
        Option(
            "--column", metavar="FEATURE=COLUMN", help="SQL: the column of a feature that the table calls otherwise."
        ),
    ] = None
    name: Annotated[str | None, Option(metavar="TEXT", help="SQL: the name of the view or of the lookup tables.")] = (
        None
    )

    def texts(self, model: "Model", shared: dict[str, Any]) -> list[str]:
        """The query, and then the scripts that load its tables, if it has any."""
        from tablewright.targets.sql import FORMS

        if self.form not in (None, *(forms := (*FORMS, "tables", "check"))):
            raise TablewrightError(f"There is no SQL form {self.form!r}. {suggest(self.form, forms)}")
        shared = shared | {"columns": assignments("--column", self.columns, str.strip, "Area=area_code")}
        options = given(**asdict(self)) | shared
        if self.form == "check":
            return [
                tw.export_sql_check(
                    model, **given(dialect=self.dialect, schema=self.schema, tables=self.name), **shared
                )
            ]
        if self.form == "tables":
            del options["form"]
            tables = tw.export_sql_tables(model, **options)
            return [tables.query, *tables.scripts]
        return [tw.export_sql(model, **options)]


def export(
    model_path: ModelArgument,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PATH", help="A .c, .onnx or .sql file. SQL may go to standard output."),
    ] = None,
    to: Annotated[
        str | None, Option(metavar="TARGET", help="c, onnx or sql, if the name does not say. C then takes a folder.")
    ] = None,
    outputs: Outputs = None,
    exposure: Annotated[str | None, Option(metavar="NAME", help="An input that multiplies the prediction.")] = None,
    prefix: Annotated[str | None, Option(metavar="NAME", help="C: the name of the files and their symbols.")] = None,
    inputs: Annotated[str | None, Option(metavar="FORM", help="ONNX: columns (the default) or matrix.")] = None,
    sql: Sql,
) -> None:
    """Write a model as C, ONNX or SQL."""
    from tablewright.datafiles import check_not_input
    from tablewright_runtime.files import write_together

    own_options = {"c": given(prefix=prefix), "onnx": given(inputs=inputs), "sql": given(**asdict(sql))}
    target = _target(output, to, own_options)
    model = tw.load(model_path)
    shared: dict[str, Any] = {"outputs": output_names(outputs), "exposure": exposure}
    if output is None:
        if target != "sql" or sql.form == "tables":
            raise TablewrightError("Only a single SQL query can go to standard output. Name a file with -o.")
        echo(sql.texts(model, shared)[0].encode())
        return
    texts = sql.texts(model, shared) if target == "sql" else []
    paths = _paths(target, output, prefix, len(texts))
    check_not_input(paths, [model_path])
    if target == "c":
        tw.export_c(model, paths[0].parent, paths[0].stem, **shared)
    elif target == "onnx":
        tw.export_onnx(model, output, **own_options["onnx"], **shared)
    else:
        write_together({path: text + "\n" for path, text in zip(paths, texts, strict=True)})
    echo(f"Wrote {' and '.join(map(str, paths))}.")


def _target(output: Path | None, to: str | None, own_options: dict[str, dict[str, Any]]) -> str:
    by_name = output and _TARGET_OF_SUFFIX.get(output.suffix.lower())
    target = to or by_name or next((name for name, options in own_options.items() if options), None)
    if target not in own_options:
        raise TablewrightError("Say what to export: end the name after -o in .c, .onnx or .sql, or pass one to --to.")
    if by_name not in (None, target):
        raise TablewrightError(f"--to {target} does not suit the name {output}. Change one of them.")
    for other, options in own_options.items():
        if options and other != target:
            option = min(options).replace("keys", "key").replace("columns", "column")
            raise TablewrightError(
                f"--{option} is for {other.upper()}, and this export is {target.upper()}. Remove it."
            )
    return target


def _paths(target: str, output: Path, prefix: str | None, n_texts: int) -> list[Path]:
    if target != "c":
        numbers = ["" if number == 1 else f"-{number}" for number in range(1, n_texts)]
        return [output, *(output.with_name(f"{output.stem}.load{number}.sql") for number in numbers)]
    if output.suffix.lower() not in _TARGET_OF_SUFFIX:
        output /= f"{prefix or 'model'}.c"
    if prefix not in (None, output.stem):
        raise TablewrightError(f"C files are named after their prefix, {prefix!r}. Give -o a folder.")
    return [output.with_suffix(".c"), output.with_suffix(".h")]
