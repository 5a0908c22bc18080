"""`tw.import_tables`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tablewright.algebra.rebinning import rebin
from tablewright.data.intake import optional_sample
from tablewright.data.samples import Sample
from tablewright.review.scorecards.keeping import kept_coding, with_history_of
from tablewright.review.scorecards.reason_codes import ReasonCodes
from tablewright.review.scorecards.scaling import scorecard
from tablewright.review.scorecards.shortfalls import reasons_of
from tablewright.review.table_import.ends import Closed
from tablewright.review.table_import.exported import Export, out_of_step
from tablewright.review.table_import.features import Conventions
from tablewright.review.table_import.headings import Kind
from tablewright.review.table_import.layouts import Contents, Entry, read_sheet
from tablewright.review.table_import.sheets import SUFFIXES, Cell, sheets_in
from tablewright.review.table_import.tabulating import KeptTable, decimal_mark, grouped, tabulate, value_in
from tablewright.review.workbook.original import is_exported_workbook
from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Baseline, Card, Rounding
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.files import PathLike
from tablewright_runtime.links import Link
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import unknown_mask

_CUSTOMARY_SCALE = {"pdo": 20, "base_points": 600, "base_odds": 50}
_OBJECTIVES = {"logit": "logistic", "identity": "squared_error"}


def import_tables(
    path: PathLike,
    data: Any = None,
    pdo: float | None = None,
    base_points: float | None = None,
    base_odds: float | None = None,
    *,
    cutoff: float | None = None,
    reason_codes: ReasonCodes | None = None,
    base: float | None = None,
    link: Link | None = None,
    closed: Closed | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    exposure: Any = None,
    sample_weight: Any = None,
) -> Model:
    """The model of a points table or of rating tables. An input for which they have no row gets no result.

    Args:
        path: A CSV file, an xlsx workbook or a folder of them, such as one that `export_csv` wrote.
        data: Rows. They give the reference and a card's reasons, and tell which features are text.
        pdo: For points: those that double the odds of good to bad.
        base_points: The points at odds of `base_odds` to 1.
        base_odds: Of good to bad.
        cutoff: The least points that are accepted.
        reason_codes: As for `tw.scorecard`.
        base: The base rate or the starting points, if the tables have no row for it.
        link: For tables of coefficients: "log", "logit" or "identity".
        closed: Whether 25-35 before 35-45 holds its "left" end or its "right" one.
        decimal: The decimal mark, where the numbers do not show it.
        encoding: Of CSV files.
        exposure: A value for each row of `data`, or the name of one of its columns.
        sample_weight: Likewise.
    """
    for name, given, choices in (
        ("link", link, get_args(Link)),
        ("closed", closed, ("left", "right")),
        ("decimal", decimal, ".,"),
    ):
        if given is not None and given not in tuple(choices):
            raise TablewrightError(f"{name}={given!r} is not known. Use one of {listed(choices)}.")
    export = Export(Path(path), encoding)
    is_exported = export.is_there
    contents, tables, may_be_comma = _read(export, is_exported)
    cells = [*contents.bases, *(c for e in contents.entries for band in (*e.bands, (e.value,)) for c in band)]
    mark = decimal or decimal_mark(cells, may_be_comma)
    kind, (stated_link, classes) = _kind(contents), export.prediction() if is_exported else (None, ())
    link = _link(kind, link or stated_link or ("identity" if is_exported and kind == "values" else None))
    features, kept = tabulate(tables, data, Conventions(mark, closed, is_exported))
    start = _base(contents.bases, base, kind, mark)
    written = TableSum(np.array([start]), tuple(table.grid(_numbers(table, kind, mark)) for table in kept))

    record = Record(
        source=f"tables in {Path(path).resolve().name}",
        objective=_OBJECTIVES.get(link, "rating tables"),
        classes=classes or ((0, 1) if link == "logit" else ()),
        takes_exposure=link == "log",
        filed=True,
    )
    model = Model(tuple(features), written, link, record)
    model = _with_refusals(export.completed(model, kept, mark) if is_exported else model)
    stated = {"pdo": pdo, "base_points": base_points, "base_odds": base_odds, "cutoff": cutoff}
    scale = (export.scale(mark) if is_exported else {}) | {name: v for name, v in stated.items() if v is not None}
    points = written if kind == "points" else export.points(kept, mark) if is_exported else None
    if points is None and (scale or reason_codes):
        raise TablewrightError(f"{path} holds {kind}, not points. Leave out {next(iter(scale), 'reason_codes')}=.")
    if points is not None:
        scale = _whole_scale(scale)
    if kind == "points":
        model = _from_points(model, scale)
    if (sample := optional_sample(model, data, None, sample_weight, exposure)) is not None:
        _note_refused_rows(model, data)
        model = model.with_encoded_reference(sample.rows, sample.amounts)
    if points is None:
        return model
    if reason_codes is not None and sample is None:
        raise TablewrightError("Reasons are measured against applicants. Pass them as data= (--data).")
    reasons = {"reason_codes": reason_codes, "sample_weight": sample_weight} if sample else {"n_reasons": 0}
    card = with_history_of(model, scorecard(model, data, **scale, **reasons))  # type: ignore[arg-type]
    return _with_points(card, rebin(points, model.features, card.features), sample, export.folder)


def _read(export: Export, is_exported: bool) -> tuple[Contents, list[list[Entry]], bool]:
    """All that the files hold, the rows of each table, and whether their separator leaves room for decimal commas."""
    path, contents, tables, may_be_comma = export.folder, Contents(), [], False
    files = [path]
    if is_exported:
        files, contents.bases = export.table_files(), [export.base()]
    elif path.is_dir():
        files = sorted(f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and not f.name.startswith((".", "~$")))
    for file in files:
        if is_exported_workbook(file):
            raise TablewrightError(f"{file} holds its own model. Read it with tw.import_workbook (workbook import).")
        for sheet in sheets_in(file, export.encoding):
            before = len(contents.entries)
            read_sheet(sheet, contents)
            tables.append(contents.entries[before:])
            may_be_comma |= sheet.separator == ";"
    if not contents.entries or (is_exported and not all(tables)):
        raise TablewrightError(
            f"{path} has no table. Each needs headings such as 'Variable, Band, Points' or 'age, Relativity'."
        )
    for cell in contents.unread[:3]:
        warnings.warn(f"{cell.address} ({cell.text[:60]!r}) is outside every table, and was not read.", stacklevel=3)
    return contents, tables if is_exported else grouped(contents.entries), may_be_comma


def _kind(contents: Contents) -> Kind:
    kinds = list(contents.kinds.items())
    if len(kinds) > 1:
        raise kinds[1][1].refusal(f"heads {kinds[1][0]}, but other tables hold {kinds[0][0]}. Give them all alike.")
    return kinds[0][0] if kinds else "values"


def _link(kind: Kind, stated: Link | None) -> Link:
    usual: dict[Kind, Link] = {"points": "logit", "relativities": "log"}
    if (link := usual.get(kind, stated)) is None or link == "softmax":
        raise TablewrightError(
            "The tables do not say what their numbers add up to. Head them 'Points' or 'Relativity', or give "
            "link='log', 'logit' or 'identity' (--link)."
        )
    if stated not in (None, link):
        raise TablewrightError(f"The tables hold {kind}, whose link is {link}. Leave out link=.")
    return link


def _numbers(table: KeptTable, kind: Kind, mark: str) -> Floats:
    """Relativities as their logarithms."""
    neutral = float(kind == "relativities") if len(table.axes) == 1 else None
    return np.array([_added(entry.value, value_in(entry.value, mark, neutral), kind) for entry in table.entries])


def _added(cell: Cell, number: float, kind: Kind) -> float:
    if kind != "relativities":
        return number
    if number <= 0 or cell.text.startswith("+") or (cell.text.endswith("%") and number < 0.2):
        raise cell.refusal("is not a relativity, which is above 0. A rise of 5% is 1.05.")
    return math.log(number)


def _base(cells: Sequence[Cell], stated: float | None, kind: Kind, mark: str) -> float:
    if len(cells) + (stated is not None) > 1:
        other = "base=" if stated is not None else cells[0].address.removeprefix(cells[-1].origin)
        raise cells[-1].refusal(f"is a second base, beside {other}. Keep one.")
    if cells:
        return _added(cells[0], value_in(cells[0], mark), kind)
    if stated is not None:
        if not math.isfinite(stated) or (kind == "relativities" and stated <= 0):
            raise TablewrightError(f"base={stated!r} is not a base. A rate is a number above 0.")
        return math.log(stated) if kind == "relativities" else float(stated)
    if kind == "relativities":
        warnings.warn("The tables have no row 'Base rate', so it is 1. base= (--base) states it.", stacklevel=3)
    return 0.0


def _with_refusals(model: Model) -> Model:
    if any(f.unknown_bins or getattr(f, "valid_range", None) for f in model.features):
        return replace(model, record=model.record.replace(unknown="refuse", refuses_as_source=True))
    return model


def _note_refused_rows(model: Model, data: Any) -> None:
    rows = model.encode(data)
    if (refused := model.refuses(rows)).any():
        row, checked = rows[refused.argmax()], model.checked_features
        name = next(f.name for f, value in zip(checked, row, strict=True) if unknown_mask(f)[f.bin(value[None])[0]])
        warnings.warn(
            f"{refused.sum():,} of {len(rows):,} rows get no result, since no band holds them: the first for its "
            f"{name!r}. Add rows such as 'missing' or 'other', or widen the end bands.",
            stacklevel=3,
        )


def _whole_scale(scale: dict[str, Any]) -> dict[str, Any]:
    if assumed := {name: value for name, value in _CUSTOMARY_SCALE.items() if name not in scale}:
        warnings.warn(
            f"Taking {', '.join(f'{name}={value}' for name, value in assumed.items())}. The points are as written, but "
            "the probabilities are right only on the card's own scale.",
            stacklevel=3,
        )
    return assumed | scale


def _from_points(model: Model, scale: dict[str, Any]) -> Model:
    """A model whose tables hold points, with the log-odds of bad in their place."""
    card = scorecard(model, **scale, n_reasons=0).card
    assert card
    per_point, sums = -1 / card.scale.factor, model.sums
    grids = (replace(grid, values=grid.values * per_point + 0.0) for grid in sums.tables)
    return replace(model, sums=TableSum((sums.intercept - card.scale.offset) * per_point, tuple(grids)))


def _with_points(model: Model, points: TableSum, applicants: Sample | None, folder: Path) -> Model:
    """Whole points are kept as they are written."""
    card = model.card
    assert card
    real = card.scale.points_of(model.sums)
    if real.slopes:
        return model
    is_whole = all((part == np.rint(part)).all() for part in (points.intercept, *(t.values for t in points.tables)))
    gaps = [points.intercept - real.intercept]
    gaps += [written.values - exact.values for written, exact in zip(points.tables, real.tables, strict=True)]
    bound = float(max(sum(gap.max() for gap in gaps), -sum(gap.min() for gap in gaps)))
    # To stay monotone, whole points may have moved between tables that share a feature.
    is_one_way = all(len(table.columns) == 1 for table in points.tables)
    if bound > (1e-6 if not is_whole else len(gaps) if is_one_way else math.inf):
        raise out_of_step(folder)
    if not is_whole:
        return model
    whole = Card(card.scale, None, points, Rounding(bound=round(bound, 9)))
    if card.reasons:
        coding = kept_coding(model, model)
        reasons = reasons_of(
            model.with_card(whole), coding, card.reasons.count, Baseline(kind="mean", rows=0), applicants
        )
        whole = replace(whole, reasons=reasons)
    return model.with_card(whole)
