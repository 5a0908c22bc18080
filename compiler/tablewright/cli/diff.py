"""`tablewright diff`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.options import DataOption, Exposure, Reading, Weight
from tablewright_runtime.files import check_not_input, write_atomically


def diff(
    old_path: Annotated[Path, Argument(metavar="OLD", help="A Tablewright model file.")],
    new_path: Annotated[Path, Argument(metavar="NEW", help="The model file to compare with it.")],
    *,
    data: DataOption = None,
    weight: Weight = None,
    exposure: Exposure = None,
    key: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that identifies the movers.")] = None,
    top: Annotated[int | None, Option(metavar="N", help="The cells and movers to show; by default, 10.")] = None,
    cells: Annotated[Path | None, Option(metavar="FILE", help="A CSV file for all the changed cells.")] = None,
    reading: Reading,
) -> None:
    """Show which cells changed and, with --data, the total effect, the spread per row and the largest movers."""
    from tablewright.datafiles import read_table
    from tablewright.review.difference.cells import shared_features
    from tablewright.review.rating_csv import csv_text

    check_not_input([cells], [old_path, new_path, data])
    old, new, keys = tw.load(old_path), tw.load(new_path), key or []
    rows = None
    if data is not None:
        features, amounts = shared_features(old, new), [name for name in (weight, exposure) if name]
        others = [name for name in keys if all(name != feature.name for feature in features)]
        rows = read_table(data, features, [*others, *amounts], text=others, numeric=amounts, **reading.options())
    difference = tw.diff(old, new, rows, exposure=exposure, sample_weight=weight, keys=keys, **given(top=top))
    echo(difference)
    if cells is not None and not difference.not_compared:
        table = difference.cells
        write_atomically(cells, csv_text([table.column_names, *(row.values() for row in table.to_pylist())]))
