"""`tablewright export`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.options import ModelArgument, Outputs, output_names
from tablewright.cli.values import assignments
from tablewright.targets.registry import SUFFIXES, TARGETS, recognised
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.files import check_not_input, write_together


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
        str | None,
        Option(metavar="NAME", help="SQL: select (the default), view, dbt, function, extension, tables or check."),
    ] = None
    style: Annotated[str | None, Option(metavar="NAME", help="SQL: plain (the default up to 500 cells) or fast.")] = (
        None
    )
    source: Annotated[str | None, Option(metavar="TABLE", help="SQL: the table to score; by default, data.")] = None
    schema: Annotated[str | None, Option(metavar="NAME", help="SQL: that table's schema.")] = None
    keys: Annotated[list[str] | None, Option("--key", metavar="COLUMN", help="SQL: a column to pass through.")] = None
    columns: Annotated[
        list[str] | None,
        Option(
            "--column", metavar="FEATURE=COLUMN", help="SQL: the column of a feature that the table calls otherwise."
        ),
    ] = None
    name: Annotated[
        str | None, Option(metavar="TEXT", help="SQL: the name of the view, function, extension or lookup tables.")
    ] = None

    def options(self) -> dict[str, Any]:
        return given(**asdict(self)) | {"columns": assignments("--column", self.columns, str.strip, "Area=area_code")}

    def texts(self, model: "tw.Model", shared: dict[str, Any]) -> list[str]:
        """The query, and then the scripts that load its tables, if it has any."""
        from tablewright.targets.sql import FORMS

        if self.form not in (None, *(forms := (*FORMS, "tables", "check"))):
            raise TablewrightError(f"There is no SQL form {self.form!r}. {suggest(self.form, forms)}")
        options = self.options() | shared
        if self.form == "check":
            chosen = given(dialect=self.dialect, schema=self.schema, tables=self.name, style=self.style)
            return [tw.export_sql_check(model, columns=options["columns"], **chosen, **shared)]
        if self.form == "tables":
            if self.style:
                raise TablewrightError("A query on lookup tables has no style. Leave out --style.")
            del options["form"]
            tables = tw.export_sql_tables(model, **options)
            return [tables.query, *tables.scripts]
        return [tw.export_sql(model, **options)]


def export(
    model_path: ModelArgument,
    *,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help=f"A {SUFFIXES} file. SQL may go to standard output, and an extension goes to a folder.",
        ),
    ] = None,
    to: Annotated[
        str | None, Option(metavar="TARGET", help="The target, if the name does not say. C then takes a folder.")
    ] = None,
    outputs: Outputs = None,
    exposure: Annotated[str | None, Option(metavar="NAME", help="An input that multiplies the prediction.")] = None,
    prefix: Annotated[str | None, Option(metavar="NAME", help="C: the name of the files and their symbols.")] = None,
    stack_kb: Annotated[
        int | None, Option(metavar="N", help="C: the stack that a batch may use as scratch space; by default, 112.")
    ] = None,
    inputs: Annotated[str | None, Option(metavar="FORM", help="ONNX: columns (the default) or matrix.")] = None,
    package: Annotated[str | None, Option(metavar="NAME", help="Java: the package of the class.")] = None,
    sql: Sql,
) -> None:
    """Write a model as code, a query or a graph that scores it."""

    of_files = {"c": given(prefix=prefix, stack_kb=stack_kb), "onnx": given(inputs=inputs)}
    target = _target(output, to, of_files | {"sql": given(**asdict(sql)), "java": given(package=package)})
    model = tw.load(model_path)
    shared: dict[str, Any] = {"outputs": output_names(outputs), "exposure": exposure}
    if output is None:
        if target != "sql" or sql.form in ("tables", "extension"):
            raise TablewrightError("Only a single SQL query can go to standard output. Name a file with -o.")
        echo(sql.texts(model, shared)[0].encode())
        return
    if sql.form == "extension":
        tw.export(model, output, **sql.options(), **shared)
        echo(f"Wrote the extension to {output}. Its Makefile says how to build and load it.")
        return
    if target == "sql":
        texts = sql.texts(model, shared)
        numbers = ["" if number == 1 else f"-{number}" for number in range(1, len(texts))]
        paths = [output, *(output.with_name(f"{output.stem}.load{number}.sql") for number in numbers)]
        check_not_input(paths, [model_path])
        write_together({path: text + "\n" for path, text in zip(paths, texts, strict=True)})
    else:
        if target == "c" and not recognised(output)[0]:
            output /= f"{prefix or 'model'}.c"
        if prefix not in (None, output.stem):
            raise TablewrightError(f"C files are named after their prefix, {prefix!r}. Give -o a folder.")
        paths = TARGETS[target].files(recognised(output)[1])
        check_not_input(paths, [model_path])
        TARGETS[target].write(model, paths[0], **given(inputs=inputs, package=package, stack_kb=stack_kb), **shared)
    echo(f"Wrote {' and '.join(map(str, paths))}.")


def log_mlflow(
    model_path: ModelArgument,
    *,
    name: Annotated[str, Option(metavar="TEXT", help="The logged model's name.")] = "model",
    register_as: Annotated[str | None, Option(metavar="NAME", help="Add it to the registry under this name.")] = None,
    outputs: Outputs = None,
    exposure: Annotated[str | None, Option(metavar="NAME", help="A column that multiplies the prediction.")] = None,
) -> None:
    """Log a model as a pyfunc to the MLflow store that MLFLOW_TRACKING_URI names, and print its URI."""
    options = given(exposure=exposure, registered_model_name=register_as)
    echo(tw.log_mlflow(model_path, name, outputs=output_names(outputs), **options).model_uri)


def _target(output: Path | None, to: str | None, target_options: dict[str, dict[str, Any]]) -> str:
    by_name = output and recognised(output)[0]
    target = to or by_name or next((name for name, options in target_options.items() if options), None)
    if target not in TARGETS:
        raise TablewrightError(f"Say what to export: end the name after -o in {SUFFIXES}, or pass one to --to.")
    if by_name not in (None, target):
        raise TablewrightError(f"--to {target} does not suit the name {output}. Change one of them.")
    for other, options in target_options.items():
        if options and other != target:
            option = min(options).replace("keys", "key").replace("columns", "column").replace("_", "-")
            titles = TARGETS[other].title, TARGETS[target].title
            raise TablewrightError(f"--{option} is for {titles[0]}, and this export is {titles[1]}. Remove it.")
    return target
