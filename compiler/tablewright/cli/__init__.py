"""The `tablewright` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from tablewright import __version__
from tablewright.cli import workbook
from tablewright.cli.build import build
from tablewright.cli.command import add_commands
from tablewright.cli.compare import compare
from tablewright.cli.compile import compile
from tablewright.cli.diff import diff
from tablewright.cli.evaluate import evaluate
from tablewright.cli.export import export, log_mlflow
from tablewright.cli.fit import fit
from tablewright.cli.import_tables import import_tables
from tablewright.cli.lifecycle import calibrate, combine, fix, refit
from tablewright.cli.report import report
from tablewright.cli.score import score
from tablewright.cli.scorecard import scorecard
from tablewright.cli.simplify import simplify
from tablewright.cli.stopping import reporting_errors, stopping_on_signals
from tablewright.cli.tabulating import bands, screen
from tablewright.cli.verify import verify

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


add_commands(app, build, fit, compile, import_tables, simplify, combine, fix, refit, calibrate, export, log_mlflow)
add_commands(app, verify, score, scorecard, screen, bands, evaluate, report, diff, compare)

_workbook = typer.Typer(
    help="Review and edit a model's tables in a spreadsheet.", no_args_is_help=True, rich_markup_mode=None
)
add_commands(_workbook, workbook.export, workbook.import_)
app.add_typer(_workbook, name="workbook")


def main() -> None:
    with stopping_on_signals(), reporting_errors():
        app(prog_name="tablewright")
