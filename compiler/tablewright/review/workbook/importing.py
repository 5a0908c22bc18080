"""`tw.import_workbook`."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tablewright.algebra.derivation import derive
from tablewright.data.intake import optional_sample
from tablewright.data.samples import Sample
from tablewright.monotone import Verdict, check_monotone, check_sum
from tablewright.rating.listing import Listing
from tablewright.rating.plan import Units
from tablewright.rating.selections import base_change, indicated_values
from tablewright.rating.spelling import spelling_of
from tablewright.review.arguments import lifted_constraints
from tablewright.review.scorecards.reason_codes import with_cuts
from tablewright.review.workbook.applying import with_change, with_overrides
from tablewright.review.workbook.cards import check_version_1_points, with_edited_card, with_points_as_values
from tablewright.review.workbook.edits import (
    Edit,
    check_indicated,
    check_indicated_column,
    edit_of,
    is_same,
    is_untouched,
    new_cuts,
)
from tablewright.review.workbook.hand_set import milder_than_worst, refusals_differ, without_hand_set_bins
from tablewright.review.workbook.original import Original
from tablewright.review.workbook.sheets import Page, opened
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import bin_rows
from tablewright_runtime.files import PathLike
from tablewright_runtime.model import Model
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import with_unknown_bins

_SLIP = 10  # a factor that more often comes of 105 or 5% typed for 1.05 than of judgement


def import_workbook(
    path: PathLike,
    data: Any = None,
    *,
    exposure: Any = None,
    sample_weight: Any = None,
    lift: str | Sequence[str] = (),
) -> Model:
    """The model of a workbook's selected values and bands. An untouched workbook gives the model that was exported.

    Only the edited cells change. A card stays one, and its points may be edited in place of its values.

    Args:
        path: A workbook that `export_workbook` wrote, edited or not.
        data: Rows that divide the reference at a new boundary. Only such an edit needs them.
        exposure: A value for each row of `data`, or the name of one of its columns.
        sample_weight: Likewise.
        lift: Features whose monotone constraint the edits may break. The new model no longer records it.
    """
    with opened(path) as book:
        original = book.original()
        parent, shown, units = original.model, original.shown, Units.of(original.model)
        spellings = [spelling_of(feature) for feature in shown.features]
        tables = [Listing.of(shown, table, spellings) for table in shown.sums.tables[: len(original.sheets)]]
        base = book.base(units)
        pages = book.tables(original.sheets, tables, units)
        points = book.points() if parent.card else None
    lifted, sample = lifted_constraints(parent, lift), optional_sample(parent, data, None, sample_weight, exposure)
    indicated, intercept = indicated_values(parent, tables), shown.sums.intercept
    exported_base, indicated_base = units.shown(intercept[0] - np.array([0.0, base_change(parent)])).tolist()
    check_indicated(base, base.rows[0], exported_base, indicated_base)
    for page, table, values in zip(pages, tables, indicated, strict=True):
        check_indicated_column(page, table, values, units)
    if points and not original.points:
        check_version_1_points(parent, *points)
    elif points:
        base, *pages = with_points_as_values(parent, *points, original.points, tables, [base, *pages], intercept)
    touched = {
        number: page
        for number, (page, table) in enumerate(zip(pages, tables, strict=True))
        if not is_untouched(page, table, units) or refusals_differ(parent, page, table)
    }
    edited, base_move = [tables[number].name for number in touched], 0.0
    if not is_same(base.rows[0].selected, exported_base):
        base_move = float(units.raw(np.array(base.rows[0].selected)) - intercept[0])
        edited.insert(0, f"the {units.base.lower()}")
    if not edited:
        return parent

    cuts = _new_cuts(tables, touched)
    model, shown = (_recut(part, cuts, sample) for part in (parent, shown))
    spellings, edits = [spelling_of(feature) for feature in shown.features], []
    for number, page in touched.items():
        table = Listing.of(shown, shown.sums.tables[number], spellings)
        weights = _weights(original, number, tables[number], sample)
        edits.append(edit_of(page, table, indicated[number], weights, units))
    loses_reference = bool(cuts and parent.reference and sample is None)
    if not parent.record.filed and (loses_reference or (sample and not parent.reference)):
        # Its tables were shown centred on a reference that it will not have, so it now stores them as shown.
        model = replace(model, sums=shown.sums, record=model.record.replace(filed=True))
    model = _with_edits(model, edits, base_move)
    if model.reference is None and sample is not None:
        model = model.with_encoded_reference(sample.rows, sample.amounts)
    elif model.reference is None and parent.card and parent.card.reasons:
        raise TablewrightError(f"The card of {path} has no reference, which its reasons need. Pass data= (--data).")
    model = with_edited_card(parent, _marked_as_edited(model, parent, edited, lifted), edits, base_move, sample)
    _check_constraints(model, edits, path)

    if units.multiply and (slips := _slips([*touched.values(), base])):
        _note(f"Check {'; '.join(slips[:4])}. A rise of 5% is a relativity of 1.05.")
    if means := [f"{e.page.cell(e.page.rows[n].number)} ({mean:.4g})" for e in edits for n, mean in e.averaged.items()]:
        _note(f"Merged bands get their weighted mean: {', '.join(means[:4])}. Type a value to choose another.")
    if milder := milder_than_worst(model):
        _note(f"Unknown inputs of {listed(milder)} keep their values, which are no longer those of the riskiest band.")
    if loses_reference:
        _note("A new boundary leaves the model with no reference, which contributions need. data= (--data) gives one.")
        return replace(model, reference=None, record=model.record.replace(reference_rows=None)).with_card(model.card)
    return model


def exported_model(path: PathLike) -> Model:
    """The model that a workbook was made from."""
    with opened(path) as book:
        return book.original().model


def _slips(pages: Sequence[Page]) -> list[str]:
    return [
        f"{page.cell(row.number)}, which is {row.selected:g} where {row.indicated:.4g} was indicated"
        for page in pages
        for row in page.rows
        if type(row.indicated) in (int, float) and not 1 / _SLIP < row.indicated / row.selected < _SLIP
    ]


def _new_cuts(tables: Sequence[Listing], pages: dict[int, Page]) -> dict[int, list[float]]:
    added = defaultdict(list)
    for number, page in pages.items():
        for column, cut in new_cuts(page, tables[number].columns, tables[number].spellings):
            added[column].append(cut)
    return added


def _recut(model: Model, cuts: dict[int, list[float]], sample: Sample | None) -> Model:
    """Rows of data must not change which inputs are unknown, so those are marked before a bin is divided."""
    marked = with_unknown_bins(model.features, model.reference) if cuts else model.features
    return with_cuts(replace(model, features=marked), cuts, sample and replace(sample, weights=sample.amounts))


def _weights(original: Original, number: int, table: Listing, sample: Sample | None) -> Floats:
    """Of each exported row: the exposure that the workbook showed, or else that of the data or of the reference."""
    if original.exposures:
        return np.array(original.exposures[number])
    if sample is not None:
        rows = table.locate(bin_rows(table.features, sample.rows))
        return np.asarray(np.bincount(rows, sample.amounts, len(table)), np.float64)
    return table.shares(original.model.reference) if original.model.reference else np.zeros(len(table))


def _with_edits(model: Model, edits: Sequence[Edit], base_move: float) -> Model:
    sums = TableSum(model.sums.intercept + base_move, model.sums.tables)
    for edit in edits:
        bands = edit.grid.axes if edit.has_new_bands and model.record.filed else None
        sums = with_change(model, sums, edit.exported, edit.grid, bands)
    marked = replace(model, features=with_unknown_bins(model.features, model.reference))
    settled = without_hand_set_bins(marked, edits)
    features = (
        old if new.unknown_bins == known.unknown_bins else new
        for old, known, new in zip(model.features, marked.features, settled, strict=True)
    )
    record = model.record.replace(overrides=with_overrides(model, edits, base_move))
    return replace(model, features=tuple(features), sums=sums, record=record)


def _marked_as_edited(model: Model, parent: Model, edited: list[str], lifted: tuple[str, ...]) -> Model:
    settings = {"edited_in_workbook": ", ".join(edited)} | ({"lifted_constraints": ", ".join(lifted)} if lifted else {})
    monotone = {name: direction for name, direction in parent.record.monotone.items() if name not in lifted}
    note = f"It has edits to {', '.join(edited)}."
    return derive(model, parent, "import_workbook", settings, monotone=monotone, note=note)


def _check_constraints(model: Model, edits: list[Edit], path: PathLike) -> None:
    """A constraint on a feature of no edited table still holds."""
    for name, direction in model.record.monotone.items():
        involved = [edit for edit in edits if edit.changed and model.position(name) in edit.grid.columns]
        if not involved or (verdict := _verdict(model, name, direction)).proved:
            continue
        cells = []
        for edit in involved:
            rows = edit.changed
            if verdict.rows is not None:
                reached = set(edit.owners[edit.grid.locate(bin_rows(model.features, verdict.rows))].tolist())
                rows = rows & reached if len(reached) > 1 else set()
            cells += [edit.page.edited_cell(edit.page.rows[row]) for row in sorted(rows)]
        where = " and ".join(cells[:4]) or listed(edit.page.title for edit in involved)
        shared = [" x ".join(t.features) for t in model.tables if name in t.features and t.features[1:]]
        also = f" The rule is on the total, with {listed(shared)}." if shared else ""
        raise TablewrightError(
            f"{path}: the edit at {where} {'may break' if verdict.rows is None else 'breaks'} a monotone constraint. "
            f"{verdict}{also} Change the edit, or lift the constraint with lift=[{name!r}] (--lift)."
        )


def _verdict(model: Model, name: str, direction: int) -> Verdict:
    """On the raw score, and then on any whole points."""
    verdict, card = check_monotone(model, {name: direction})[0], model.card
    if verdict.proved and card and card.whole_points and card.rounding and name not in card.rounding.lifted:
        way = -direction if card.scale.bad_is_positive else direction
        return check_sum(model.features, card.whole_points, model.position(name), way)
    return verdict


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=3)
