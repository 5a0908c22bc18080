"""`tw.export_workbook`."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
from openpyxl.formatting.rule import CellIsRule, ColorScaleRule
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from tablewright import __version__
from tablewright.rating.listing import Listing
from tablewright.rating.plan import EXPOSURE, RATIO, SHARE, Plan
from tablewright.rating.selections import base_change, indicated_values
from tablewright.rating.spelling import Labels, writable
from tablewright.review.workbook.backup import keep_if_changed, seal
from tablewright.review.workbook.calculator import SLOPES_SHEET, Place, slope_rows, write_calculator
from tablewright.review.workbook.following import (
    AS_SELECTED,
    BAND_NAME,
    add_chart,
    band_names,
    expected_as_selected,
    expected_change,
    follows,
    total_as_selected,
)
from tablewright.review.workbook.original import (
    BASE_HEADINGS,
    HIDDEN_SHEET,
    POINTS_HEADINGS,
    POINTS_SHEET,
    SUMMARY_SHEET,
    Original,
    PointsRow,
)
from tablewright.review.workbook.pages import Formula, Styled, add_styles, headings, new_sheet, write_rows
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import NoScratchSpace, PathLike, replacing
from tablewright_runtime.summary import card_lines, prediction_meaning, unknown_rule_line

MOST_ROWS = 100_000
_BASE_CELL = f"{SUMMARY_SHEET}!$C$4"
_LONGEST_SHEET_NAME, _WIDEST_GRID = 31, 200
_EDITED = Font(bold=True, color="B3261E")
_ESTIMATE = "An estimate for probabilities, or once several tables are edited. diff measures it exactly."
_NOTES = (
    "Edit the yellow cells. Import the workbook to get the edited model.",
    "To merge bands, widen one row's 'to' and delete the rows that it now covers. Join labels with ' | '.",
    "Merged bands get their weighted mean on import, unless you type a value.",
    "To split a band, insert a row. The rows of a table must cover every case exactly once.",
)


def export_workbook(
    model: Any,
    path: PathLike,
    data: Any = None,
    target: Any = None,
    exposure: Any = None,
    *,
    sample_weight: Any = None,
) -> Path:
    """Writes a summary, a calculator with live formulas, and a sheet for each table.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        path: The xlsx file. One there that another program has saved is first copied to a name of its own.
        data: Rows. With them, each band shows its exposure and expected total, and with a target its actual one.
        target: A value for each row of `data`, or the name of one of its columns.
        exposure: Likewise.
        sample_weight: Likewise.
    """
    if Path(path).suffix.lower() != ".xlsx":
        raise TablewrightError(f"A workbook's name ends in .xlsx, and {path} does not. Rename it.")
    plan = Plan.of(model, data, target, sample_weight, exposure, exact=False, most_rows=MOST_ROWS)
    titles = [_sheet_name(number, table.names) for number, table in enumerate(plan.tables, 1)]
    points = list(plan.points()) if plan.model.card else []
    exposures = [plan.experience(table)[EXPOSURE].tolist() for table in plan.tables] if plan.totals else []
    original = Original(plan.model, replace(plan.model, sums=plan.filing.sums), titles, points, exposures)
    indicated = indicated_values(plan.model, plan.tables)

    content = BytesIO()
    with _spooled_book() as book:
        book.properties.creator = f"Tablewright {__version__}"
        add_styles(book)
        summary, calculator = new_sheet(book, SUMMARY_SHEET), new_sheet(book, "Calculator")
        if points:
            _write_points(new_sheet(book, POINTS_SHEET, repeats_heading=True), plan, points, indicated)
        sheets = [new_sheet(book, title, repeats_heading=True) for title in titles]
        places = [_write_table(sheets[n], plan, table, indicated[n]) for n, table in enumerate(plan.tables)]
        write_rows(summary, [36, 20, 20, 10, 48, 20], _summary(plan, places))
        if plan.filing.slopes:
            write_rows(_locked(new_sheet(book, SLOPES_SHEET)), [18] * 16, slope_rows(plan))
        write_calculator(calculator, plan, places, _BASE_CELL)
        if interactions := [place for place in places if place.table.columns[1:] and place.table.source.kind == "grid"]:
            _write_grids(_locked(new_sheet(book, "Grids")), plan, interactions)
        hidden = _locked(book.create_sheet(HIDDEN_SHEET))
        hidden.sheet_state = "hidden"
        write_rows(hidden, [], ([text] for text in original.texts()))
        book.save(content)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())
        seal(scratch)
        keep_if_changed(Path(path))
    return Path(path)


@contextmanager
def _spooled_book() -> Iterator[Any]:
    """A workbook whose sheets openpyxl streams to temporary files."""
    book = openpyxl.Workbook(write_only=True)
    try:
        yield book
    except OSError as error:
        raise NoScratchSpace(error) from error
    except Exception as error:
        # Where lxml is installed, openpyxl writes through it, and a full disk comes as its error "IO_ENOSPC".
        if type(error).__name__ == "SerialisationError" and (code := getattr(errno, str(error)[3:], None)):
            raise NoScratchSpace(OSError(code, os.strerror(code))) from error
        raise
    finally:
        # Left to the garbage collector, each unfinished stream would print a traceback.
        for sheet in book.worksheets:
            for stream in filter(None, (sheet._rows, sheet._writer)):
                with suppress(Exception):
                    stream.close()


def _locked(sheet: Any) -> Any:
    """A sheet that is not read back, so that nobody makes an edit there and loses it."""
    sheet.protection.sheet, sheet.protection.formatColumns = True, False
    return sheet


def _sheet_name(number: int, names: list[str]) -> str:
    plain = [re.sub(r"[\[\]:*?/\\'\U00010000-\U0010ffff]", "_", writable(name)) for name in names]
    titles = (f"{number} " + " x ".join(name[:most] for name in plain) for most in range(_LONGEST_SHEET_NAME, 0, -1))
    return next(title for title in titles if len(title) <= _LONGEST_SHEET_NAME).strip()


def _facts(plan: Plan) -> Iterator[list[Any]]:
    model, units, record = plan.model, plan.units, plan.model.record
    yield [Styled("Scorecard" if model.card else "Rating plan", "title")]
    yield []
    yield headings(["", *BASE_HEADINGS])
    yield [units.base, float(units.shown(np.array(plan.filing.base - base_change(model)))), Styled(plan.base, "input")]
    yield []
    formula = "rate = base rate x" if units.multiply else f"score on the {model.link} scale = base value +"
    term = "x exp(slope * (x - pivot))" if units.multiply else "+ slope * (x - pivot)"
    sloped = f" {term} for the rows of {SLOPES_SHEET} that hold the case" if plan.filing.slopes else ""
    yield ["Formula", f"{formula} one row from each table{sloped}"]
    known = None if record.filed else "reference" if model.reference else "data" if plan.totals else None
    yield ["Tables", f"Centred on the {known}" if known else "As the model file holds them"]
    yield ["Model", model.hash]
    yield ["Source", f"{record.source}, {record.objective}"]
    if meaning := prediction_meaning(model):
        yield ["Prediction", meaning]
    if record.parent:
        yield [
            "An approximation, derived from" if record.approximates_parent else "Derived from",
            ", ".join(record.parents),
        ]
    for name, direction in record.monotone.items():
        yield ["Monotone constraint", f"Never {'falls' if direction > 0 else 'rises'} as {name} rises"]
    if rule := unknown_rule_line(record):
        yield ["Unknown inputs", f"{rule} One whose value you set is no longer unknown."]
    for line in card_lines(model.card) if model.card else ():
        yield ["Scorecard", line]
    for name, amounts in plan.totals.items():
        yield [f"Total {name.lower()}", Styled(float(amounts.sum()), "amount")]


def _summary(plan: Plan, places: Sequence[Place]) -> list[list[Any]]:
    rows, has_changes = list(_facts(plan)), follows(plan) and bool(places)
    if has_changes:
        changes = [f"F{len(rows) + 4 + number}" for number in range(len(places))]
        total = Styled(total_as_selected(plan, changes, _BASE_CELL), "amount")
        rows.append([f"Total {AS_SELECTED.lower()}", total, _ESTIMATE])
    rows += [[], headings(["Sheet", "Lowest", "Highest", "Rows", "Features", *["Change in expected"] * has_changes])]
    for place in places:
        ends = (Styled(float(end(plan.values(place.table))), "factor") for end in (min, max))
        change = [Styled(Formula(expected_change(plan, place)), "amount")] if has_changes else []
        rows.append([place.sheet, *ends, len(place.table), Styled(place.table.name, "label"), *change])
    return [*rows, [], *([note] for note in _NOTES)]


def _write_points(sheet: Any, plan: Plan, points: Sequence[PointsRow], indicated: Sequence[Floats]) -> None:
    changes = [base_change(plan.model), *(c for t, v in zip(plan.tables, indicated, strict=True) for c in t.values - v)]
    moves = np.array(changes) * plan.filing.points_per_unit
    moves = np.rint(moves) if plan.model.card and plan.model.card.whole_points else moves
    edited = CellIsRule("notEqual", ["D2"], font=_EDITED)
    sheet.conditional_formatting.add(f"C2:C{len(points) + 1}", edited)
    rows = (
        [table, Styled(band, "label"), Styled(value, "input"), value if isinstance(value, str) else value - move]
        for (table, band, value), move in zip(points, moves.tolist(), strict=True)
    )
    write_rows(sheet, [36, 48, 12, 16], [headings([*POINTS_HEADINGS, "Indicated points"]), *rows])


def _write_table(sheet: Any, plan: Plan, table: Listing, indicated: Floats) -> Place:
    spellings, experience = [table.spellings[column] for column in table.columns], plan.experience(table)
    styles = [name for s in spellings for name in (["label"] if isinstance(s, Labels) else ["edge", "edge", "label"])]
    widths = [28 if style == "label" else 14 for style in styles]
    columns: list[tuple[str, str, Sequence[Any]]] = [
        *((name, {RATIO: "factor", SHARE: "share"}.get(name, "amount"), v.tolist()) for name, v in experience.items()),
        (plan.units.indicated, "factor", plan.units.shown(indicated).tolist()),
        (plan.units.selected, "selected", plan.selected(table)),
    ]
    selected_column, last = len(styles) + len(columns), len(table) + 1
    selected, is_one_way = get_column_letter(selected_column), len(table.columns) == 1
    edited = CellIsRule("notEqual", [f"{get_column_letter(selected_column - 1)}2"], font=_EDITED)
    sheet.conditional_formatting.add(f"{selected}2:{selected}{last}", edited)
    columns += [(name, "factor", ends.tolist()) for name, ends in plan.limits(table).items()]
    if follows(plan):
        columns.append((AS_SELECTED, "amount", expected_as_selected(plan, table, selected)))
    if is_one_way and not isinstance(spellings[0], Labels):
        columns.append((BAND_NAME, "edge", band_names(len(table))))

    titles, styles = [*table.headers, *(name for name, _, _ in columns)], [*styles, *(style for _, style, _ in columns)]
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(styles))}{last}"
    sheet.row_dimensions[1].height = 32
    write_rows(sheet, widths + [24 if name == BAND_NAME else 13 for name, _, _ in columns], [headings(titles)])
    rows = zip(table.cells(), *(cells for _, _, cells in columns), strict=True)
    write_rows(sheet, [], (list(map(Styled, [*cells, *numbers], styles)) for cells, *numbers in rows))
    if is_one_way:
        add_chart(sheet, plan, table, titles)
    return Place(table, sheet.title, selected_column)


def _write_grids(sheet: Any, plan: Plan, places: Sequence[Place]) -> None:
    """Each interaction as matrices: its two longest axes down and across, and one for each band of the others."""
    rows: list[list[Any]] = [[Styled("Interactions as exported. Edit them on their own sheets.", "title")]]
    for place in places:
        table, first_row = place.table, len(rows) + 1
        order = sorted(range(len(table.bands)), key=lambda axis: len(table.bands[axis]))
        *outer, across, down = order
        if len(table.bands[across]) > _WIDEST_GRID:
            continue
        names, values = table.names, plan.values(table)
        matrices = values.reshape(table.grid.shape).transpose(*outer, down, across)
        for at in product(*(range(len(table.bands[axis])) for axis in outer)):
            where = "".join(f"; {names[a]} is {table.bands[a][n].words}" for a, n in zip(outer, at, strict=True))
            rows += [[], [Styled(f"Sheet {place.sheet}: {names[down]} down, {names[across]} across{where}", "result")]]
            rows.append(headings([names[down], *(band.words for band in table.bands[across])]))
            for band, line in zip(table.bands[down], matrices[at].tolist(), strict=True):
                rows.append([Styled(band.words, "label"), *(Styled(value, "factor") for value in line)])
        reach = float(abs(table.grid.values).max()) or 1.0
        low, middle, high = plan.units.shown(np.array([-reach, 0, reach])).tolist()
        scale = ColorScaleRule("num", low, "8DB4E2", "num", middle, "FFFFFF", "num", high, "F4A582")
        sheet.conditional_formatting.add(f"B{first_row}:{get_column_letter(_WIDEST_GRID + 1)}{len(rows)}", scale)
    write_rows(sheet, [28] + [20] * 30, rows)
