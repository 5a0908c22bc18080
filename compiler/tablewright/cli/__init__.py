"""The `tablewright` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from tablewright import __version__
from tablewright.cli import (
    build,
    compare,
    compile,
    diff,
    evaluate,
    export,
    fit,
    import_tables,
    lifecycle,
    report,
    score,
    scorecard,
    simplify,
    tabulating,
    verify,
    workbook,
)
from tablewright.cli.stopping import reporting_errors, stopping_on_signals

app = typer.Typer(
    help="Turn boosted trees into exact lookup tables, and export them as verified C, ONNX and SQL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version and exit.")) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit


for _command in (
    build,
    fit,
    compile,
    import_tables,
    simplify,
    lifecycle,
    export,
    verify,
    score,
    scorecard,
    tabulating,
    workbook,
    evaluate,
    report,
    diff,
    compare,
):
    _command.register(app)


def main() -> None:
    with stopping_on_signals(), reporting_errors():
        app(prog_name="tablewright")
