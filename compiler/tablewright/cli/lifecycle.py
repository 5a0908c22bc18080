"""`tablewright combine`, `fix`, `refit` and `calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import tablewright as tw
from tablewright.cli.command import add_command, given
from tablewright.cli.options import ModelArgument, ModelOutput
from tablewright.cli.values import assignments


def register(app: Typer) -> None:
    for command in (combine, fix):
        add_command(app, command.__name__, command)


def combine(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Tablewright model files with one link.")],
    *,
    output: ModelOutput,
    factor: Annotated[float | None, Option(metavar="X", help="Multiplies the prediction, as a loading does.")] = None,
) -> None:
    """Multiply log-link models, or add others, exactly."""
    _check_output(output, *models)
    _write(tw.combine(models, **given(factor=factor)), output)


def fix(
    model_path: ModelArgument,
    values: Annotated[list[str], Argument(metavar="NAME=VALUE...", help="Such as year=2024; NAME= for missing.")],
    *,
    output: ModelOutput,
) -> None:
    """Hold features at a value, and remove them from the inputs."""
    _check_output(output, model_path)
    _write(tw.fix(model_path, assignments("fix", values, lambda text: text or None, "year=2024") or {}), output)


def _check_output(output: Path, *inputs: Path | None) -> None:
    from tablewright.datafiles import check_not_input

    check_not_input([output], inputs)


def _write(model: "tw.Model", output: Path) -> None:
    model.save(output)
    echo(f"{model.summary()}\n\nWrote {output}.")
