"""`tablewright import-tables`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.model_options import describe
from tablewright.cli.options import DataOption, Exposure, ModelOutput, Reading, ReasonCodes, Roles, Weight
from tablewright_runtime.files import check_not_input


def import_tables(
    tables: Annotated[Path, Argument(metavar="TABLES", help="A CSV file, an xlsx workbook or a folder of them.")],
    *,
    output: ModelOutput,
    data: DataOption = None,
    pdo: Annotated[float | None, Option(metavar="X", help="The card's points to double the odds.")] = None,
    base_points: Annotated[float | None, Option(metavar="X", help="Its points at the base odds.")] = None,
    base_odds: Annotated[float | None, Option(metavar="X", help="Goods for each bad at those points.")] = None,
    cutoff: Annotated[float | None, Option(metavar="POINTS", help="The least points that are accepted.")] = None,
    reason_codes: ReasonCodes = None,
    base: Annotated[
        float | None, Option(metavar="X", help="The base rate or starting points, if no row has it.")
    ] = None,
    link: Annotated[str | None, Option(metavar="NAME", help="For coefficients: log, logit or identity.")] = None,
    closed: Annotated[
        str | None, Option(metavar="END", help="The end that 25-35 holds before 35-45: left or right.")
    ] = None,
    weight: Weight = None,
    exposure: Exposure = None,
    reading: Reading,
) -> None:
    """Make a model of a points table or of rating tables.

    --data gives the reference and a card's reasons. --decimal and --encoding hold for the tables and the data alike.
    """

    check_not_input([output], [tables, data, reason_codes])
    options: dict[str, Any] = given(pdo=pdo, base_points=base_points, base_odds=base_odds, cutoff=cutoff, base=base)
    options |= given(
        reason_codes=reason_codes, link=link, closed=closed, decimal=reading.decimal, encoding=reading.encoding
    )
    model = tw.import_tables(tables, **options, **Roles(weight=weight, exposure=exposure).arguments(data, reading))
    model.save(output)
    describe(model)
    echo(f"Wrote {output}.")
