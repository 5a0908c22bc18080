"""`tablewright score`."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import tablewright as tw
from tablewright.cli.command import tell
from tablewright.cli.options import DataArgument, Jobs, ModelArgument, Outputs, Reading, output_names
from tablewright_runtime.files import check_not_input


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
    output = None if output == Path("-") else output
    with _QuickStart():
        from tablewright.datafiles import score_file
        from tablewright_runtime.summary import prediction_meaning

        check_not_input([output], [model_path])
        model = tw.load(model_path)
        names = output_names(outputs)
        tell(
            score_file(
                model, data, output, outputs=names, keys=key, exposure=exposure, n_jobs=n_jobs, **reading.options()
            )
        )
        if "prediction" in names and (meaning := prediction_meaning(model)):
            tell(f"Prediction: {meaning}.")


class _QuickStart:
    """Most of a short run goes on imports, and on collecting garbage among what they made.

    Arrow imports pandas, and numba SciPy's BLAS and coverage, just to see if they are there, so these are hidden.
    """

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)
        self._thresholds = gc.get_threshold()
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        gc.set_threshold(*self._thresholds)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy.linalg", "coverage"):
            raise ImportError(name)
