"""`tablewright score`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import tablewright as tw
from tablewright.cli.command import add_command, tell
from tablewright.cli.options import DataArgument, Jobs, ModelArgument, Outputs, Reading, output_names


def register(app: Typer) -> None:
    add_command(app, "score", score)


def score(
    model_path: ModelArgument,
    data: DataArgument,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV, TSV or Parquet file. By default, standard output."),
    ] = None,
    outputs: Outputs = None,
    key: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to copy as it is. By default, all that the model does not use."),
    ] = None,
    exposure: Annotated[str | None, Option(metavar="COLUMN", help="A column that multiplies the prediction.")] = None,
    n_jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Score a data file of any length, in its order."""
    with _UnusedLibrariesHidden():
        from tablewright.datafiles import check_not_input, score_file

        check_not_input([output], [model_path])
        model = tw.load(model_path)
        options: dict[str, Any] = {
            "outputs": output_names(outputs),
            "keys": key,
            "exposure": exposure,
            "n_jobs": n_jobs,
        }
        tell(score_file(model, data, output, **options, **reading.options()))


class _UnusedLibrariesHidden:
    """Arrow imports pandas, and numba SciPy's BLAS, just to see if they are there. That is a third of a short run."""

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy.linalg"):
            raise ImportError(name)
