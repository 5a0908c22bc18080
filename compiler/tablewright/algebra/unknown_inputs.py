"""Gives a model its rule for inputs that training never saw. The score of any other input stays as it was."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.algebra.bin_effects import bin_effects, slope_terms_at_ends
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS, lower_sum
from tablewright.algebra.slices import averaged, scoring_as
from tablewright.algebra.valid_ranges import Range, ranges_of, stated_ranges, training_ranges, with_ranges
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.contributions import by_table
from tablewright_runtime.errors import TablewrightError, checked_choice
from tablewright_runtime.features import Feature, NumericFeature, Reference
from tablewright_runtime.grids import add_grids, axis_of, common_axes, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.record import UnknownRule
from tablewright_runtime.tables import GridTable, Table, TableSum, TreeTable, value_channels
from tablewright_runtime.unknowns import bins_without_rows, unknown_mask, unseen_label_bin, with_unknown_bins

_MOST_AVERAGED_ORDER = 4  # a leaf with m features on its path takes 3**m cells


def checked_rule(unknown: Any, n_outputs: int) -> UnknownRule:
    """The user's `unknown=`, for a model of this many scores."""
    if checked_choice("unknown", unknown, get_args(UnknownRule)) == "worst" and n_outputs > 1:
        raise TablewrightError(
            f"unknown='worst' needs one score that ranks risk, and this model has {n_outputs}. "
            "Use 'average' or 'refuse'."
        )
    return cast(UnknownRule, unknown)


def with_unknown_rule(
    model: Model, unknown: Any, ranges: Mapping[str, Range] | None = None, *, low_is_risky: bool | None = None
) -> Model:
    """The model with its unknown bins marked, and its tables rewritten for them. An earlier rule is replaced.

    Args:
        model: Its reference stands for the training rows of each feature that is not marked yet.
        unknown: "average", "worst" or "refuse".
        ranges: Valid ranges by feature name. Other features keep those that they have.
        low_is_risky: For "worst", whether risk falls as the score rises. By default, as `_low_is_risky` finds.
    """
    rule, reference = checked_rule(unknown, model.sums.n_outputs), model.require_reference()
    features = with_ranges(with_unknown_bins(model.features, reference), ranges or {})
    low_is_risky = rule == "worst" and (_low_is_risky(model) if low_is_risky is None else low_is_risky)
    sums = model.sums
    if rule == "average":
        sums = _as_average(features, sums, reference, model.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS)
    elif rule == "worst":
        sums = _as_worst(features, sums, reference, -1.0 if low_is_risky else 1.0)
    record = model.record.replace(unknown=rule, low_is_risky=low_is_risky)
    return replace(model, features=features, sums=sums, record=record)


def as_asked(
    model: Model, unknown: Any, valid_ranges: Any, rows: Floats | None, *, low_is_risky: bool | None = None
) -> Model:
    """A finished model under a user's `unknown=` and `valid_ranges=`, either of which may be None.

    For a model that has no rule yet, the encoded `rows` stand for its training rows.
    """
    ranges = stated_ranges(model.features, valid_ranges)
    if unknown is None:
        return replace(model, features=with_ranges(model.features, ranges)) if ranges else model
    rule = checked_rule(unknown, model.sums.n_outputs)
    if model.reference is None:
        raise TablewrightError(
            f"unknown={rule!r} must know what training saw, and the model does not. Pass its rows as data= (--data)."
        )
    if model.record.refuses_as_source:
        model = _with_unseen_marked(model)
    if model.record.unknown is None and rows is not None:
        ranges = training_ranges(model.features, rows) | ranges_of(model.features) | ranges
    model = _with_shallow_trees_as_grids(model) if rule == "average" else model
    return with_unknown_rule(model, rule, ranges, low_is_risky=low_is_risky)


def with_rule_of(parent: Model, model: Model) -> Model:
    """A model that was fitted afresh on its parent's features, with the parent's unknown inputs and its rule."""
    if parent.record.unknown is None:
        return model
    marked = replace(model, features=tuple(map(_marked_like, parent.features, model.features)))
    return with_unknown_rule(marked, parent.record.unknown, low_is_risky=parent.record.low_is_risky)


def _with_unseen_marked(model: Model) -> Model:
    """An import that has yet to be given a rule. Its unknown bins are those refused, and those with no rows."""
    features = tuple(
        replace(
            feature, unknown_bins=tuple(sorted({*(feature.unknown_bins or ()), *bins_without_rows(feature, shares)}))
        )
        for feature, shares in zip(model.features, model.require_reference(), strict=True)
    )
    return replace(model, features=features, record=model.record.replace(unknown=None, refuses_as_source=False))


def _with_shallow_trees_as_grids(model: Model) -> Model:
    """Only a grid can be averaged row by row."""
    if not any(table.kind == "tree" for table in model.tables):
        return model
    sums, again = lower_sum(
        model.features, model.sums, model.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS, _MOST_AVERAGED_ORDER
    )
    if lowering := model.record.lowering:
        in_grids = min(lowering.trees, lowering.trees_in_grids + again.trees_in_grids)
        lowering = replace_fields(lowering, trees_in_grids=in_grids)
    return replace(model, sums=sums, record=model.record.replace(lowering=lowering))


def _marked_like(old: Feature, new: Feature) -> Feature:
    if not isinstance(old, NumericFeature) or not isinstance(new, NumericFeature):
        return replace(new, unknown_bins=old.unknown_bins)
    unknown = np.flatnonzero(np.isin(new.bins_in(old), old.unknown_bins or ()))
    return replace(new, unknown_bins=tuple(unknown.tolist()), valid_range=old.valid_range)


def _low_is_risky(model: Model) -> bool:
    """A high score is the risky one, as with a price or the class 1. Of two named classes, the rarer is the bad one."""
    record = model.record
    if record.unknown == "worst" or record.classes in ((), (0, 1)):
        return record.low_is_risky
    mean = by_table(model.sums, model.features, model.require_reference()).base[0]
    second_is_common = bool(mean > (0.5 if model.link == "identity" else 0.0))
    warnings.warn(
        f"For unknown='worst', {record.classes[not second_is_common]!r} is taken as the bad class, being the rarer. "
        "To choose, code the bad class as 1 and the good as 0, or use tw.scorecard with bad_class=.",
        stacklevel=4,
    )
    return second_is_common


def _unknown_bins(features: Sequence[Feature], reference: Reference) -> dict[int, Mask]:
    """By column, where some bins are unknown and others have rows. Numbers out of range stay in their end bands."""
    masks = {}
    for column, feature in enumerate(features):
        mask = np.isin(np.arange(feature.n_bins), feature.unknown_bins or ())
        if mask.any() and reference[column][~mask].any():
            masks[column] = mask
    return masks


def _as_worst(features: Sequence[Feature], sums: TableSum, reference: Reference, sign: float) -> TableSum:
    effects, tables = bin_effects(features, sums, reference), list(sums.tables)
    for column, bins in _unknown_bins(features, reference).items():
        by_slopes = (sign * slope_terms_at_ends(features, sums, reference, column)).max(axis=0)
        risks = sign * effects[column][:, 0] + by_slopes
        # A bin with no rows may have been set by hand, so it is a band like any other.
        outside = unknown_mask(features[column])
        riskiest = int(np.where(bins if outside.all() else outside, -np.inf, risks).argmax())
        tables = [scoring_as(table, column, bins, riskiest) if column in table.columns else table for table in tables]
        _add_step(tables, column, bins, np.array([sign * by_slopes[riskiest]]))
    return TableSum(sums.intercept, tuple(table for table in tables if not _is_idle(table, sums)))


def _as_average(features: Sequence[Feature], sums: TableSum, reference: Reference, budget: int) -> TableSum:
    """Grids are averaged slice by slice. That would square the size of a tree, so trees are averaged as a whole.

    They send the unknown bins the way of their most typical bin, and a step makes up the difference in the mean.
    """
    trees = TableSum(sums.intercept, tuple(table for table in sums.tables if isinstance(table, TreeTable)))
    effects, tables = bin_effects(features, trees, reference), list(sums.tables)
    in_trees = {column for table in trees.tables for column in table.columns}
    for column, bins in _unknown_bins(features, reference).items():
        if (unseen := unseen_label_bin(features[column])) is not None and reference[column][unseen]:
            bins[unseen] = False  # it has learnt, from the rarest labels, what is usual for a new one
        if not bins.any():
            continue
        weights = np.where(bins, 0.0, reference[column])
        gaps = np.average(effects[column], axis=0, weights=weights) - effects[column]
        typical = int(np.where(weights > 0, np.square(gaps).sum(axis=1), np.inf).argmin())
        rewritten: list[Table] = []
        for table in tables:
            if column not in table.columns:
                rewritten.append(table)
            elif isinstance(table, GridTable):
                rewritten += averaged(table, column, bins, weights, budget)
            else:
                rewritten.append(scoring_as(table, column, bins, typical))
        tables = rewritten
        if column in in_trees:
            _add_step(tables, column, bins, gaps[typical])
    return TableSum(sums.intercept, tuple(tables))


def _add_step(tables: list[Table], column: int, bins: Mask, amounts: Floats) -> None:
    """Adds an amount to each output in these bins, on the feature's one-way grid if it has one."""
    if not amounts.any():
        return
    axis = axis_of(column, bins.astype(np.int32))
    step = GridTable((axis,), value_channels(len(amounts)), np.outer(bins[sample_bins(axis)], amounts))
    for place, table in enumerate(tables):
        if isinstance(table, GridTable) and table.columns == (column,):
            tables[place] = add_grids([table, step], common_axes(table.axes, step.axes))
            return
    tables.append(step)


def _is_idle(table: Table, before: TableSum) -> bool:
    """A grid that held only the steps of an earlier rule."""
    return not table.values.any() and table not in before.tables
