"""The sheet that prices a case from the selected values, by formulas that follow edited bands."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.datavalidation import DataValidation

from tablewright.rating.listing import Listing
from tablewright.rating.plan import Plan
from tablewright.rating.spelling import CODE, MISSING, Intervals, Labels
from tablewright.review.workbook.pages import Formula, Styled, headings, write_rows
from tablewright_runtime.links import Link
from tablewright_runtime.summary import prediction_meaning

SLOPES_SHEET = "Slopes"
_SPARE_ROWS = 100  # below a table, for bands that the user adds
_LINKS: dict[Link, str] = {
    "identity": "{raw}",
    "logit": "1/(1+EXP(-{raw}))",
    "softplus": "MAX({raw},0)+LN(1+EXP(-ABS({raw})))",
    "signed_square": "{raw}*ABS({raw})",
    "step": "IF({raw}>0,1,0)",
}


class Place(NamedTuple):
    """Where a table stands. Its bands fill the first columns, under one row of headings."""

    table: Listing
    sheet: str
    selected_column: int
    skipped: int = 0  # columns, before those that `column` numbers from 1
    top: int = 0  # rows above its headings. Such a table shares a locked sheet, and has no spare rows

    def of_feature(self, column: int) -> "Place":
        earlier = self.table.columns[: self.table.columns.index(column)]
        return self._replace(skipped=sum(len(self.table.spellings[other].headers) for other in earlier))

    def column(self, number: int, padded: bool = True) -> str:
        """A padded range starts at the heading, so that it takes in a row that is inserted above the first."""
        letter = get_column_letter(self.skipped + number)
        first, spare = (1, 0 if self.top else _SPARE_ROWS) if padded else (2, 0)
        last = len(self.table) + 1 + spare
        return f"{quote_sheetname(self.sheet)}!${letter}${self.top + first}:${letter}${self.top + last}"


def write_calculator(sheet: Any, plan: Plan, places: Sequence[Place], base_cell: str) -> None:
    # Where each feature's bands first stand, which is its one-way table if it has one.
    homes = dict(sorted({c: place.of_feature(c) for place in places[::-1] for c in place.table.columns}.items()))
    names, takes_exposure = plan.model.feature_names, plan.units.multiply and plan.model.record.takes_exposure
    rows: list[list[Any]] = [[*headings(["Input", "Case"]), None, "Leave an input blank for missing."]]

    def add(label: str, value: Any, style: str) -> str:
        rows.append([label, Styled(value, style)])
        return f"B{len(rows)}"

    inputs = {}
    for column, place in homes.items():
        is_label = isinstance(plan.filing.spellings[column], Labels)
        inputs[column] = add(
            names[column], _usual_input(plan, place.table, column), "label input" if is_label else "input"
        )
        if is_label and len(place.table) == plan.model.features[column].n_bins:  # so a cell names one label
            sheet.data_validations.append(DataValidation("list", place.column(1, False), sqref=inputs[column]))
    exposure = add("Exposure of the case", 1, "input") if takes_exposure else None

    rows += [[], [*headings(["Result", ""]), None, "Copy column B to the right for more cases."]]
    if meaning := prediction_meaning(plan.model):
        rows.append([f"{meaning}:"])
    first_result = len(rows)
    rows += [[] for _ in _results(plan, "", exposure)]
    rows += [[], headings(["Table", plan.units.selected])]
    first_key = len(rows) + len(places) + len(plan.filing.slopes) + 4
    keys = {column: f"B{row}" for row, column in enumerate(homes, first_key)}
    first = last = add(plan.units.base, Formula(f"IF(ISNUMBER({base_cell}),{base_cell},NA())"), "edge")
    # Rows are counted in cells of their own, since Excel allows 8,192 characters in a formula, and the tests on six
    # features take up to 6,000.
    counts = []
    for count_row, place in enumerate(places, first_key + len(homes) + 2):
        selected = place.column(place.selected_column)
        matches = "*".join([*_tests(place, inputs, keys), f"ISNUMBER({selected})"])
        # A gap, an overlap or a value that is blank or text shows as an error, not as a wrong price.
        lookup = f"IF(B{count_row}=1,SUMPRODUCT({matches},{selected}),NA())"
        counts.append(Formula(f"SUMPRODUCT({matches})"))
        last = add(place.sheet, Formula(lookup), "factor")
    for slope, place in zip(plan.filing.slopes, slope_places(plan), strict=True):
        term = _slope_term(place, slope.column, inputs, keys)
        formula = Formula(f"EXP({term})" if plan.units.multiply else term)
        last = add(f"Slope of {names[slope.column]} in {slope.table.name}", formula, "factor")
    rows += [[], headings(["Each input is read as", ""])]
    for column, place in homes.items():
        key = _key(plan.filing.spellings[column], place, inputs[column], plan.model.record.unknown == "refuse")
        add(f"{names[column]} is", Formula(key), "edge")
    rows += [[], headings(["Rows that hold the case", "Must be 1"])]
    for place, count in zip(places, counts, strict=True):
        add(f"Rows of {place.sheet}", count, "edge")
    for row, (label, result) in enumerate(_results(plan, f"{first}:{last}", exposure), first_result):
        rows[row] = [Styled(label, "result"), Styled(Formula(result), "result")]
    write_rows(sheet, [36, 22], rows)


def _results(plan: Plan, factors: str, exposure: str | None) -> Iterator[tuple[str, str]]:
    if plan.units.multiply:
        yield "Prediction", f"PRODUCT({factors})*{exposure}" if exposure else f"PRODUCT({factors})"
        return
    yield "Prediction", _LINKS[plan.model.link].format(raw=f"SUM({factors})")
    if card := plan.model.card:
        yield (
            "Points" if card.whole_points is None else "Points before rounding",
            f"{card.scale.offset!r}{'-' if card.scale.bad_is_positive else '+'}{card.scale.factor!r}*SUM({factors})",
        )


def _usual_input(plan: Plan, table: Listing, column: int) -> str | float:
    """A label, or a round number, in the fullest band."""
    spelling, shares = table.spellings[column], plan.filing.shares[column]
    bins = max((band.bins for band in table.bands[table.columns.index(column)]), key=lambda bins: shares[bins].sum())
    base = bins[int(shares[bins].argmax())]
    if isinstance(spelling, Labels):
        return spelling.names[base]
    feature = spelling.feature
    if base < feature.first_interval:
        return float(feature.examples()[base])
    place = base - feature.first_interval
    ends = feature.cuts[max(place - 1, 0) : place + 1].clip(-1e300, 1e300).tolist() or [0.0]
    low, high = ends[0], ends[-1]
    near = [low / 2 + high / 2, high - 0.5, low + 0.5, high - 1, low + 1, high - abs(high) / 2, low + abs(low) / 2]
    candidates = np.array([float(f"{value:.{digits}g}") for value in near for digits in range(1, 16)])
    return float(candidates[(feature.bin(candidates) == base).argmax()])


def _key(spelling: Intervals | Labels, home: Place, value: str, refuses: bool) -> str:
    """A label as the tables name it, or the kind of a number. One that is refused for its range is an error."""
    if isinstance(spelling, Labels):
        text = f'SUBSTITUTE({value}&"",CHAR(10),"\u240a")'
        known = f"SUMPRODUCT({_names(spelling, home.column(1), text)})>0"
        return f'IF({value}="","{spelling.names[0]}",IF({known},{text},"{spelling.names[-1]}"))'
    is_code = f'SUMPRODUCT(({home.column(3)}="{CODE}")*({home.column(1)}={value}))>0'
    ends = zip((">=", "<="), (refuses and spelling.feature.valid_range) or (None, None), strict=True)
    valid = ",".join(f"{value}{test}{end!r}" for test, end in ends if end is not None)
    number = f'IF(AND({valid}),"number",NA())' if valid else '"number"'
    for alias, code in spelling.feature.aliases:
        if code is None:
            number = f'IF({value}={alias!r},"{MISSING}",{number})'
    return f'IF({value}="","{MISSING}",IF(ISNUMBER({value}),IF({is_code},"{CODE}",{number}),NA()))'


def _names(spelling: Labels, cells: str, label: str) -> str:
    """An array that is 1 for the cells that name a label. The user may leave out the spaces around a separator."""
    spaced, mark = f'"{spelling.separator}"', f'"{spelling.separator.strip()}"'
    return f"1*ISNUMBER(FIND({mark}&{label}&{mark},{mark}&SUBSTITUTE({cells},{spaced},{mark})&{mark}))"


def _tests(place: Place, inputs: dict[int, str], keys: dict[int, str]) -> Iterator[str]:
    """For each feature, an array that is 1 in the rows whose band holds the input."""
    for column in place.table.columns:
        spelling, x, key, cells = place.table.spellings[column], inputs[column], keys[column], place.of_feature(column)
        if isinstance(spelling, Labels):
            yield f"({_names(spelling, cells.column(1), key)})"
        else:
            low, high, rule = map(cells.column, (1, 2, 3))
            yield (
                f'(({key}="number")*ISNUMBER(FIND("x",{rule}))*{_is_within(x, low, high, rule)}'
                f'+({key}="{CODE}")*({rule}="{CODE}")*({low}={x})'
                f'+({key}="{MISSING}")*ISNUMBER(FIND("{MISSING}",{rule})))'
            )


def _is_within(x: str, low: str, high: str, rule: str) -> str:
    above = f'(ISTEXT({low})+({low}<{x})+({low}={x})*ISNUMBER(FIND("from <=",{rule}))>0)'
    return f'{above}*(ISTEXT({high})+({x}<{high})+({high}={x})*ISNUMBER(FIND("<= to",{rule}))>0)'


def _slope_term(place: Place, column: int, inputs: dict[int, str], keys: dict[int, str]) -> str:
    """MIN and MAX pass over the blank ends of a slope that is not clipped."""
    matches, first = "*".join(_tests(place, inputs, keys)), place.selected_column
    slope, pivot = (f"SUMPRODUCT({matches},{place.column(number)})" for number in (first, first + 1))
    least, greatest = (place.column(number, padded=False) for number in (first + 2, first + 3))
    return f'IF({keys[column]}="number",{slope}*(MIN(MAX({inputs[column]},{least}),{greatest})-{pivot}),0)'


def slope_places(plan: Plan) -> Iterator[Place]:
    """One under the other. After its bands, each has its slope, its pivot and the ends of its clip range."""
    top = 2
    for slope in plan.filing.slopes:
        yield Place(slope.table, SLOPES_SHEET, len(slope.table.headers) + 1, top=top)
        top += len(slope.table) + 2


def slope_rows(plan: Plan) -> Iterator[list[Any]]:
    yield [
        Styled("Each row adds slope * (x - pivot) to the score, with x held between the least and greatest.", "result")
    ]
    for table, column, per_unit, pivot in plan.filing.slopes:
        yield []
        yield headings([*table.headers, f"Slope of {plan.model.feature_names[column]}", "Pivot", "Least", "Greatest"])
        for cells, *numbers in zip(table.cells(), per_unit.tolist(), pivot.tolist(), strict=True):
            yield [*cells, *numbers, *plan.clip_of(column)]
