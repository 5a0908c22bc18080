"""What follows the selected values on a table's sheet: its expected totals, and its chart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from openpyxl.chart import BarChart, LineChart, Reference
from openpyxl.utils import get_column_letter

from tablewright.rating.listing import Listing
from tablewright.rating.plan import EXPECTED, EXPOSURE, Plan
from tablewright.rating.spelling import CODE, MISSING, writable
from tablewright.review.workbook.calculator import Place
from tablewright.review.workbook.pages import Formula
from tablewright_runtime.arrays import Floats

AS_SELECTED = "Expected as selected"
BAND_NAME = "Band in the chart"
_ROWS_ABOVE_A_CHART = 25  # a longer table has its chart beside it, where it is seen without scrolling down


def follows(plan: Plan) -> bool:
    return EXPECTED in plan.totals and plan.model.link in ("log", "identity", "logit")


def expected_as_selected(plan: Plan, table: Listing, selected: str) -> list[Formula]:
    """For each row, with this table's edits. `selected` is the letter of its column.

    Exact for rates and amounts. A probability's is right to first order, and stays between 0 and 1.
    """
    assert plan.bins is not None
    rows, amounts, expected = table.locate(plan.bins), plan.totals[EXPOSURE], plan.totals[EXPECTED]
    totals = (np.bincount(rows, part, len(table)).tolist() for part in (amounts, expected, _variances(plan)))
    formulas = []
    for row, (value, amount, total, variance) in enumerate(zip(plan.values(table).tolist(), *totals, strict=True), 2):
        moved = _moved(plan, f"{selected}{row}", value, amount, total, variance)
        formulas.append(Formula(f"IF(ISNUMBER({selected}{row}),{moved},0)"))
    return formulas


def _moved(plan: Plan, cell: str, value: float, amount: float, total: float, variance: float) -> str:
    """The expected total of some rows, once `cell` is no longer `value`."""
    if plan.units.multiply:
        return f"{total!r}*{cell}/{value!r}"
    if plan.model.link == "identity":
        return f"{total!r}+{amount!r}*({cell}-({value!r}))"
    if not 0 < total < amount:
        return repr(total)
    # Rows of unlike risk move less, together, than one row of their mean risk would.
    damping = variance / (total * (1 - total / amount))
    return f"{amount!r}/(1+{amount / total - 1!r}*EXP(-{damping!r}*({cell}-({value!r}))))"


def expected_change(plan: Plan, place: Place) -> str:
    """What a table's edits add to the expected total. Rows that were deleted to merge bands count as unchanged."""
    experience = list(plan.experience(place.table))
    before = place.selected_column - 1 - len(experience) + experience.index(EXPECTED)
    after = place.selected_column + len(plan.limits(place.table)) + 1
    return f'SUM({place.column(after)})-SUMIF({place.column(after)},"<1E+300",{place.column(before)})'


def total_as_selected(plan: Plan, changes: Sequence[str], base: str) -> Formula:
    """From the cells that hold each table's change, as if the tables were independent."""
    amounts, expected = plan.totals[EXPOSURE], plan.totals[EXPECTED]
    total, variance = float(expected.sum()), float(_variances(plan).sum())
    moved = _moved(plan, base, plan.base, float(amounts.sum()), total, variance)
    cells = f"{changes[0]}:{changes[-1]}"
    return Formula(
        f"{moved}*EXP(SUMPRODUCT(LN(1+{cells}/{total!r})))" if plan.units.multiply else f"{moved}+SUM({cells})"
    )


def _variances(plan: Plan) -> Floats:
    amounts, expected = plan.totals[EXPOSURE], plan.totals[EXPECTED]
    shares: Floats = np.divide(expected, amounts, out=np.zeros(len(amounts)), where=amounts > 0)
    return expected * (1 - shares)


def band_names(n_rows: int) -> list[Formula]:
    """Of a numeric feature, from its first three columns."""
    return [
        Formula(
            f'IF(C{row}="{MISSING}","{MISSING}",IF(C{row}="{CODE}","{CODE} "&A{row},'
            f'{_short(f"A{row}")}&" to "&{_short(f"B{row}")}'
            f'&IF(ISNUMBER(FIND("{MISSING}",C{row})),", or {MISSING}","")))'
        )
        for row in range(2, n_rows + 2)
    ]


def _short(cell: str) -> str:
    return f"IF(ISNUMBER({cell}),ROUND({cell},4),{cell})"


def add_chart(sheet: Any, plan: Plan, table: Listing, titles: list[str]) -> None:
    """The indicated and the selected values as lines, over each band's exposure."""

    def column(title: str, first_row: int = 1) -> Reference:
        number = len(titles) - titles[::-1].index(title)
        return Reference(sheet, min_col=number, min_row=first_row, max_row=len(table) + 1)

    bands = column(BAND_NAME if BAND_NAME in titles else titles[0], 2)
    chart = LineChart()
    for title, colour, dashes in ((plan.units.indicated, "7F7F7F", "dash"), (plan.units.selected, "B3261E", "solid")):
        chart.add_data(column(title), titles_from_data=True)
        line = chart.series[-1]
        line.smooth, line.marker.symbol = False, "circle"
        line.graphicalProperties.line.solidFill = line.marker.graphicalProperties.solidFill = colour
        line.graphicalProperties.line.dashStyle, line.graphicalProperties.line.width = dashes, 20_000
    chart.set_categories(bands)
    chart.title, chart.legend.position, chart.width, chart.height = writable(table.name[:200]), "b", 20, 9
    chart.title.overlay = chart.x_axis.delete = chart.y_axis.delete = False
    chart.x_axis.tickLblPos, chart.y_axis.number_format = "low", "0.00"
    if amounts := next(iter(plan.experience(table)), None):
        bars = BarChart()
        bars.add_data(column(amounts), titles_from_data=True)
        bars.set_categories(bands)
        bars.series[0].graphicalProperties.solidFill = "D9E2EF"
        bars.y_axis.axId, bars.y_axis.crosses, bars.y_axis.delete, bars.y_axis.majorGridlines = 200, "max", False, None
        # Bars on the second axis are drawn over the lines, so they keep to the foot of the chart.
        bars.y_axis.scaling.min, bars.y_axis.scaling.max = 0, 4 * float(plan.experience(table)[amounts].max()) or 1
        chart += bars
    is_short = len(table) <= _ROWS_ABOVE_A_CHART
    sheet.add_chart(chart, f"A{len(table) + 6}" if is_short else f"{get_column_letter(len(titles) + 2)}2")
