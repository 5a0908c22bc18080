"""`tablewright score`."""

import sys
from pathlib import Path
from typing import Annotated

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
    _keep_arrow_from_importing_pandas()
    from tablewright.datafiles import check_not_input, score_file

    check_not_input([output], [model_path])
    model = tw.load(model_path)
    names = output_names(outputs)
    tell(
        score_file(model, data, output, outputs=names, keys=key, exposure=exposure, n_jobs=n_jobs, **reading.options())
    )


def _keep_arrow_from_importing_pandas() -> None:
    """Arrow looks for pandas once, on building its first array. Importing it would double the time to start."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)
