"""`tablewright simplify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.options import ModelArgument, ModelOutput, Reading, Roles
from tablewright.cli.printing import save_and_summarise
from tablewright.cli.report import HeldOut
from tablewright.cli.rule_options import Ruling
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input


def simplify(
    model_path: ModelArgument,
    *,
    data: Annotated[Path, Option("--data", metavar="DATA", help="Rows like those that will be scored.")],
    output: ModelOutput,
    max_order: Annotated[int | None, Option(metavar="N", help="The most features in a table; 2 by default.")] = None,
    ruling: Ruling,
    held_out: HeldOut = None,
    roles: Roles,
    random_state: Annotated[int | None, Option("--seed", metavar="N", help="0 by default.")] = None,
    reading: Reading,
) -> None:
    """Approximate a model with a few small tables, and say what that costs."""

    check_not_input([output], [model_path, data, held_out])
    options = ruling.rule_options() if ruling.rules else replace(ruling, max_cells=None).rule_options()
    if ruling.max_cells and not ruling.rules:
        if not ruling.max_cells.isdecimal():
            raise TablewrightError(f"--max-cells cannot take {ruling.max_cells!r}. Use a whole number.")
        options["max_cells"] = int(ruling.max_cells)
    model = tw.load(model_path)
    simple = tw.simplify(
        model,
        **roles.arguments(data, reading, model),
        held_out=None if held_out is None else roles.read(held_out, reading, model).as_tuple(),
        **given(max_order=max_order, random_state=random_state),
        **options,
    )
    save_and_summarise(simple, output)
