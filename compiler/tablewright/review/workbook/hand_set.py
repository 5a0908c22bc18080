"""What a workbook's edits mean for the inputs that training never saw: a cell set by hand is no longer unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.bin_effects import bin_effects
from tablewright.rating.listing import Listing
from tablewright.rating.plan import REFUSED, refused_rows
from tablewright.review.workbook.edits import Edit, bands_of
from tablewright.review.workbook.sheets import Page
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.unknowns import unknown_mask


def refusals_differ(model: Model, page: Page, exported: Listing) -> bool:
    """Whether the page refuses other rows than it did when it was exported."""
    cells = bands_of(exported)
    return {row.bands for row in page.rows if row.refused} != {cells[row] for row in refused_rows(model, exported)}


def without_hand_set_bins(model: Model, edits: Sequence[Edit]) -> tuple[Feature, ...]:
    """The model's features, in which the bins that the edits gave a value are known."""
    features = list(model.features)
    for edit in edits:
        for place, column in enumerate(edit.grid.columns):
            settled = set(_hand_set(model, edit, place))
            unknown = tuple(number for number in features[column].unknown_bins or () if number not in settled)
            features[column] = replace(features[column], unknown_bins=unknown)
    return tuple(features)


def milder_than_worst(model: Model) -> list[str]:
    """Under "worst", the features that have a band riskier than their unknown inputs."""
    if model.record.unknown != "worst" or model.reference is None:
        return []
    sign, names = -1 if model.record.low_is_risky else 1, []
    for feature, effects in zip(model.features, bin_effects(model.features, model.sums, model.reference), strict=True):
        risks, unknown = sign * effects[:, 0], list(feature.unknown_bins or ())
        if unknown and risks[unknown].min() < risks[~unknown_mask(feature)].max(initial=-np.inf) - AGREEMENT:
            names.append(feature.name)
    return names


def _hand_set(model: Model, edit: Edit, place: int) -> Iterator[int]:
    """A row sets its unknown bins if its value was changed, or in a one-way table if they were joined to a band.

    In an interaction or a filed table they may have been exported in a band's row, and an
    edit to that row is meant for the band.
    """
    axis, is_one_way, refuses = edit.grid.axes[place], len(edit.grid.axes) == 1, model.record.unknown == "refuse"
    unknown = np.isin(np.arange(len(axis.levels)), model.features[axis.column].unknown_bins or ())
    rows_by_level = np.moveaxis(edit.owners.reshape(edit.grid.shape), place, 0)
    with_known = set(rows_by_level[np.unique(axis.levels[~unknown])].ravel().tolist())
    for position, row in enumerate(edit.page.rows):
        if row.refused and (position in with_known or not is_one_way or not refuses):
            complaint = f"is {REFUSED!r}, which only a row that was exported so can be. Type a number."
            raise edit.page.refusal(row.number, -1, complaint)
    for number in np.flatnonzero(unknown).tolist():
        rows = set(np.ravel(rows_by_level[axis.levels[number]]).tolist())
        if refuses:
            is_set = is_one_way and not edit.page.rows[rows.pop()].refused
        else:
            exported = edit.exported.axes[place].levels
            was_apart = is_one_way and not (model.record.filed and exported[number] in exported[~unknown])
            is_set = bool(rows & (edit.changed | with_known if was_apart else edit.changed - with_known))
        if is_set:
            yield number
