"""`tw.import_workbook`."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tablewright.algebra.derivation import derive
from tablewright.algebra.rebinning import rebin
from tablewright.data.intake import optional_sample
from tablewright.monotone import check_monotone
from tablewright.rating.listing import Listing, as_grid
from tablewright.rating.plan import Units
from tablewright.rating.spelling import spelling_of
from tablewright.review.arguments import lifted_constraints
from tablewright.review.workbook.edits import Edit, check_indicated, edit_of, is_same, is_untouched, new_cuts
from tablewright.review.workbook.hand_set import milder_than_worst, refusals_differ, without_hand_set_bins
from tablewright.review.workbook.sheets import Page, opened
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import NumericFeature, bin_rows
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

    Args:
        path: A workbook that `export_workbook` wrote, edited or not.
        data: Rows that give the reference anew, which is needed only if an edit adds a boundary.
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
    lifted, sample = lifted_constraints(parent, lift), optional_sample(parent, data, None, sample_weight, exposure)
    touched = {
        number: page
        for number, (page, table) in enumerate(zip(pages, tables, strict=True))
        if not is_untouched(page, table, units) or refusals_differ(parent, page, table)
    }
    intercept, exported_base = shown.sums.intercept, float(units.shown(shown.sums.intercept)[0])
    check_indicated(base, base.rows[0], exported_base)
    edited = [" x ".join(shown.tables[number].features) for number in touched]
    if not is_same(base.rows[0].selected, exported_base):
        intercept, edited = units.raw(np.array([base.rows[0].selected])), [f"the {units.base.lower()}", *edited]
    if not edited:
        return parent

    model = _with_new_cuts(replace(shown, features=with_unknown_bins(shown.features, shown.reference)), touched)
    spellings, stored = [spelling_of(feature) for feature in model.features], model.sums.tables
    edits = {n: edit_of(page, as_grid(stored[n], model.features), spellings, units) for n, page in touched.items()}
    sums = TableSum(intercept, tuple(edits[n].grid if n in edits else table for n, table in enumerate(stored)))
    features = without_hand_set_bins(model, list(edits.values()))
    model = replace(model, features=features, sums=sums)
    model = _marked_as_edited(model, parent, edited, lifted)
    _check_constraints(model, list(edits.values()), path)
    if units.multiply and (slips := _slips([*touched.values(), base])):
        _note(f"Check {'; '.join(slips[:4])}. A rise of 5% is a relativity of 1.05.")
    if model.reference is None and sample is not None:
        model = model.with_encoded_reference(sample.rows, sample.amounts)
    if milder := milder_than_worst(model):
        _note(f"Unknown inputs of {listed(milder)} keep their values, which are no longer those of the riskiest band.")
    if parent.reference and not model.reference:
        _note("A new boundary leaves the model with no reference, which contributions need. data= (--data) gives one.")
    if parent.card:
        _note("The edited model is not a scorecard. Make its points and reasons again with tw.scorecard.")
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


def _with_new_cuts(shown: Model, pages: dict[int, Page]) -> Model:
    """How the reference divides at a new cut is not known, so the model then has none."""
    spellings, added = [spelling_of(feature) for feature in shown.features], defaultdict(list)
    for number, page in pages.items():
        for column, cut in new_cuts(page, shown.sums.tables[number].columns, spellings):
            added[column].append(cut)
    if not added:
        return shown
    features = tuple(
        old.with_cuts(np.union1d(old.cuts, added[column])) if isinstance(old, NumericFeature) else old
        for column, old in enumerate(shown.features)
    )
    return replace(shown, features=features, sums=rebin(shown.sums, shown.features, features), reference=None)


def _marked_as_edited(model: Model, parent: Model, edited: list[str], lifted: tuple[str, ...]) -> Model:
    settings = {"edited_in_workbook": ", ".join(edited)} | ({"lifted_constraints": ", ".join(lifted)} if lifted else {})
    monotone = {name: direction for name, direction in parent.record.monotone.items() if name not in lifted}
    note = f"It has edits to {', '.join(edited)}."
    return derive(model, parent, "import_workbook", settings, monotone=monotone, note=note, filed=True)


def _check_constraints(model: Model, edits: list[Edit], path: PathLike) -> None:
    """A constraint on a feature of no edited table still holds."""
    for name, direction in model.record.monotone.items():
        involved = [edit for edit in edits if edit.changed and model.position(name) in edit.grid.columns]
        if not involved or (verdict := check_monotone(model, {name: direction})[0]).proved:
            continue
        cells = []
        for edit in involved:
            rows = edit.changed
            if verdict.rows is not None:
                reached = set(edit.owners[edit.grid.locate(bin_rows(model.features, verdict.rows))].tolist())
                rows = rows & reached if len(reached) > 1 else set()
            cells += [edit.page.cell(edit.page.rows[row].number) for row in sorted(rows)]
        where = " and ".join(cells[:4]) or listed(edit.page.title for edit in involved)
        shared = [" x ".join(t.features) for t in model.tables if name in t.features and t.features[1:]]
        also = f" The rule is on the total, with {listed(shared)}." if shared else ""
        raise TablewrightError(
            f"{path}: the edit at {where} {'may break' if verdict.rows is None else 'breaks'} a monotone constraint. "
            f"{verdict}{also} Change the edit, or lift the constraint with lift=[{name!r}] (--lift)."
        )


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=3)
