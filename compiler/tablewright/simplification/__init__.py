"""From any model to one that is small enough to read."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tablewright import __version__
from tablewright.algebra.derivation import as_model, derive
from tablewright.algebra.rebinning import drop_unused_cuts, drop_unused_features
from tablewright.algebra.unknown_inputs import with_rule_of
from tablewright.data.arguments import whole_number
from tablewright.data.intake import parts_of, sample_for
from tablewright.data.label_order import recoded
from tablewright.data.objectives import objective_of
from tablewright.data.observations import observations
from tablewright.data.outliers import without_coded_targets
from tablewright.data.rules import Rules
from tablewright.data.samples import Sample
from tablewright.fitting.totals import balancing_shift, raw_scores, shifted, totals
from tablewright.monotone import check_monotone
from tablewright.rating.filing import Filing, as_filed
from tablewright.simplification.cost import cost_of
from tablewright.simplification.distillation import distilled
from tablewright.simplification.ruled import under_rules
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.record import ClassLabel

_MOST_ORDER, _USUAL_CELLS = 4, 2000
_FEWEST_ROWS = 20
_HELD_OUT_SHARE = 0.2


def simplify(
    model: Any,
    data: Any = None,
    max_order: int = 2,
    max_cells: int | None = None,
    *,
    rules: Any = None,
    ordered: Any = None,
    target: Any = None,
    exposure: Any = None,
    sample_weight: Any = None,
    held_out: Any = None,
    random_state: int = 0,
) -> Model:
    """A few small grids, fitted to the model's scores. Its summary marks an approximation, and gives its cost.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        data: Rows like those that will be scored. They also become the reference.
        max_order: The most features in a table.
        max_cells: The most cells in all tables together: by default 2,000, or what the rules allow.
        rules: "scorecard", "tariff" or a `Rules`, to make a card or a plan.
        ordered: With rules, a feature's labels from lowest to highest, as in `{"area": ["A", "B", "C"]}`.
        target: A value for each row, or the name of a column. It measures the cost and, with rules, sets the values.
        exposure: Likewise.
        sample_weight: Likewise.
        random_state: Seeds the rows that are held out, and the synthetic ones.
        held_out: Rows for the cost, as X or `(X, y)`, which may go on with weights and an exposure. By default,
            a fifth of `data` is kept from the refit.
    """
    parent = as_model(model)
    if rules is None and ordered:
        raise TablewrightError("ordered= shapes the bands of a card or a plan. Add rules= (--rules).")
    limits = None if rules is None else Rules.of(rules, **({} if max_cells is None else {"max_cells": max_cells}))
    max_order = whole_number("max_order", max_order, 1, _MOST_ORDER)
    max_cells = whole_number("max_cells", _USUAL_CELLS if max_cells is None else max_cells, 1)
    rng = np.random.default_rng(seed := whole_number("random_state", random_state, 0))
    if data is None:
        raise TablewrightError("Simplifying refits the tables on rows. Pass some as data= (--data).")
    sample = without_coded_targets(sample_for(parent, data, target, sample_weight, exposure))
    if len(sample) < _FEWEST_ROWS:
        raise TablewrightError(f"The data has {len(sample)} rows, too few to refit on. Pass {_FEWEST_ROWS} or more.")
    has_target = target is not None
    if held_out is None:
        checking, fitting = _split(parent, sample, seed, rng)
    else:
        X, target, weights, exposure = parts_of(held_out, "held_out")
        checking, fitting = without_coded_targets(sample_for(parent, X, target, weights, exposure)), sample
        if checking.mostly_within(fitting):
            raise TablewrightError("Most held-out rows are also in the data. Pass rows that were kept apart.")

    if parent.card:
        warnings.warn("The simpler model has no points or reasons. Make its scorecard afresh.", stacklevel=2)
    cost = partial(cost_of, parent, rows=checking, has_target=target is not None, stated=held_out is not None)
    if limits:
        fit = partial(under_rules, parent, has_target=has_target, rules=limits, ordered=ordered, max_order=max_order)
        # The rules must hold on all the rows, so the cost is that of a twin which has not seen the rows that judge it.
        card = twin = fit(sample)
        if fitting is not sample and has_target:
            with suppress(TablewrightError):  # too few events are left for the rules
                twin = fit(fitting)
        card = drop_unused_features(card) if Columns(data).names else card
        return _filed(card, parent, sample, limits.for_record() | cost(twin))
    if _is_simple(parent, max_order, max_cells):
        simple = parent.with_encoded_reference(sample.rows, sample.amounts)
    else:
        simple = _plan(parent, sample, fitting, max_order, max_cells, rng)
    settings: dict[str, ClassLabel | None] = {
        "simplify_max_order": max_order,
        "simplify_max_cells": max_cells,
        "simplify_seed": seed,
        **cost(simple),
    }
    return derive(
        simple,
        parent,
        "simplify",
        settings,
        fitted_on=sample.rows,
        source=f"tablewright {__version__}, simplified from {parent.record.source}",
        monotone=_proved_again(simple),
        max_interaction_order=max_order,
        approximation=True,
        note=str(settings["approximation_cost"]),
    )


def _filed(card: Model, parent: Model, sample: Sample, settings: Mapping[str, ClassLabel]) -> Model:
    rows, note = recoded(parent.features, card.features, sample.rows), str(settings["approximation_cost"])
    card = as_filed(card.with_encoded_reference(rows, sample.amounts), is_pure=True)
    return derive(card, parent, "simplify", settings, fitted_on=rows, approximation=True, note=note)


def _split(parent: Model, sample: Sample, seed: int, rng: np.random.Generator) -> tuple[Sample, Sample]:
    """Rows to measure the cost on, and rows to refit on, with no copy of a row among both."""
    rows, _ = observations(sample, objective_of(parent), seed)
    if len(rows) < _FEWEST_ROWS:  # every new row will be one of these few, so none is held back from the refit
        return rows, rows
    checking, fitting = np.split(rng.permutation(len(rows)), [int(_HELD_OUT_SHARE * len(rows))])
    return rows.take(checking), rows.take(fitting)


def _is_simple(model: Model, max_order: int, max_cells: int) -> bool:
    small = all(table.kind == "grid" and len(table.features) <= max_order for table in model.tables)
    return small and model.sums.cells <= max_cells and not model.sums.slopes


def _plan(
    parent: Model, sample: Sample, fitting: Sample, max_order: int, max_cells: int, rng: np.random.Generator
) -> Model:
    """Filing gives a one-way table the bands of its interactions too, so the fit is repeated until that fits."""
    budget = max_cells
    while True:
        simple = with_rule_of(parent, distilled(parent, fitting, max_order, budget, rng))
        simple = _balanced(drop_unused_cuts(simple), parent, fitting).with_encoded_reference(
            sample.rows, sample.amounts
        )
        if simple.sums.n_outputs > 1:
            return simple
        plan = as_filed(simple)
        if (excess := max(plan.sums.cells, sum(map(len, Filing(plan).tables))) - max_cells) <= 0:
            return plan
        budget = max(min(budget, simple.sums.cells) - excess, budget // 2)


def _balanced(simple: Model, parent: Model, rows: Sample) -> Model:
    """Moves the intercept until the mean prediction is the parent's. Under a curved link, close scores miss that."""
    if parent.link not in ("identity", "log", "logit", "softmax"):
        return simple
    link, means = parent.link, INVERSE_LINKS[parent.link](raw_scores(parent, rows.rows))
    raw, rates = raw_scores(simple, rows.rows), replace(rows, weights=rows.amounts, exposure=None)
    return shifted(simple, balancing_shift(link, raw.shape[1], lambda by: totals(link, raw + by, rates, means), 1e-12))


def _proved_again(simple: Model) -> dict[str, int]:
    """No table is opened outside the allowed interactions, and a monotone constraint is kept only if proved again."""
    monotone = {}
    for verdict in check_monotone(simple):
        if verdict.proved:
            monotone[verdict.feature] = verdict.direction
        else:
            warnings.warn(f"The monotone constraint on {verdict.feature!r} is dropped. {verdict}", stacklevel=3)
    return monotone
