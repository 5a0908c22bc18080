"""`tablewright bands` and `tablewright screen`, which print a table or write it to a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

import tablewright as tw
from tablewright.cli.model_options import Selection
from tablewright.cli.options import DataArgument, DataOption, ModelArgument, Reading, Roles
from tablewright.cli.printing import band_lines
from tablewright.cli.values import special_codes, split_names
from tablewright.display.text_tables import aligned
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input

if TYPE_CHECKING:
    import pyarrow as pa

_TableOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="A CSV, TSV or Parquet file, with every digit.")
]


def bands(
    model_path: ModelArgument,
    *,
    data: DataOption = None,
    roles: Roles,
    offset: Annotated[str | None, Option(metavar="COLUMN", help="What the model was fitted on top of.")] = None,
    output: _TableOutput = None,
    reading: Reading,
) -> None:
    """List each band of each table: its rows, share, events, value, 95% interval and points."""

    check_not_input([output], [model_path, data])
    if data is None and (roles != Roles() or offset):
        raise TablewrightError("--target, --weight, --exposure and --offset name columns of the data. Add --data.")
    model = tw.load(model_path)
    if data is None:
        table = tw.bands(model)
    else:
        rows = roles.read(data, reading, model, offset=offset)
        table = tw.bands(model, rows.X, rows.y, rows.exposure, sample_weight=rows.sample_weight, offset=rows.offset)
    if output is None:
        echo(band_lines(model, table))
    else:
        _write(table, output)


def screen(
    data: DataArgument,
    *,
    roles: Roles,
    selection: Selection,
    special: Annotated[
        list[str] | None, Option(metavar="[COLUMN=]A,B", help="Special codes that you know of already.")
    ] = None,
    categorical: Annotated[list[str] | None, Option(metavar="COLUMN", help="Its numbers name categories.")] = None,
    output: _TableOutput = None,
    reading: Reading,
) -> None:
    """List each feature's information value, Gini, blanks, suspected codes, closest correlate and signs of leakage."""
    import pyarrow as pa

    check_not_input([output], [data])
    if roles.target is None:
        raise TablewrightError("Screening needs a target. Name the column to predict with --target.")
    rows = roles.read(data, reading, **selection.options())
    table = tw.screen(
        *rows.as_tuple(), special_values=special_codes(special), categorical_features=split_names(categorical)
    )
    codes = [" ".join(f"{code:.15g}" for code in found) or None for found in table["special_codes"].to_pylist()]
    table = table.set_column(table.column_names.index("special_codes"), "special_codes", pa.array(codes, pa.string()))
    if output is None:
        echo("\n".join(aligned(table.to_pydict(), {"blanks": ".1%", "correlation": ".2f"}, "z.3f")))
    else:
        _write(table, output)


def _write(table: "pa.Table", path: Path) -> None:
    from tablewright.datafiles.writing import table_writer

    with table_writer(path, table.schema) as write:
        write(table)
    echo(f"Wrote {len(table):,} rows to {path}.")
