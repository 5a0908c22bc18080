"""`tablewright verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import tablewright as tw
from tablewright.cli.options import DataOption, ModelArgument, Reading
from tablewright.targets.registry import SUFFIXES
from tablewright_runtime.files import check_not_input

_EXIT_CODES = {"passed": 0, "failed": 1, "not run": 3}


def verify(
    model_path: ModelArgument,
    artifact_path: Annotated[Path, Argument(metavar="ARTIFACT", help=f"An exported {SUFFIXES} file.")],
    *,
    data: DataOption = None,
    connection: Annotated[
        str | None,
        Option(
            metavar="URL", envvar="TABLEWRIGHT_CONNECTION", show_envvar=True, help="The database that runs the SQL."
        ),
    ] = None,
    record: Annotated[
        Path | None, Option("--record", "-o", metavar="FILE", help="Write the result, hashes and versions as JSON.")
    ] = None,
    max_probes: Annotated[int | None, Option(metavar="N", help="The most generated rows to steer into cells.")] = None,
    reading: Reading,
) -> None:
    """Run an exported file and compare it with the model.

    Exits with 1 if they disagree, and with 3 if this machine cannot run the file.
    """
    from tablewright.datafiles.reader import DataFile
    from tablewright.verification.artifacts import find_artifact

    model, artifact = tw.load(model_path), find_artifact(artifact_path)
    check_not_input([record], [model_path, data, *map(artifact.path.with_name, artifact.file_hashes)])
    table = written = None
    if data is not None:
        file = DataFile(data, model.features, **reading.options())
        exposure = artifact.manifest.exposure
        batch = file.read()
        written = file.labels_as_written(batch)
        table = file.convert(batch, amounts=[exposure] if exposure and file.has(exposure) else [])
    result = tw.verify(
        model, artifact_path, table, connection=connection, max_probes=max_probes, labels_as_written=written
    )
    echo(result)
    if record is not None:
        result.save(record)
    raise Exit(_EXIT_CODES[result.status])
