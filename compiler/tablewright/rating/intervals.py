"""95% intervals for the values of bands, from rows with a target.

A trained value is shrunk toward its neighbours and toward zero, so an interval that is centred on it would miss the
truth. Each value instead takes one unpenalised step of Fisher scoring, as in the debiased lasso, and its interval is
the Wald interval around that, widened to take in the value itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tablewright.data.objectives import has_known_loss, objective_of
from tablewright.data.observations import observations
from tablewright.data.samples import Sample
from tablewright.fitting.likelihood import Likelihood
from tablewright.fitting.solver import normal_equations
from tablewright.fitting.totals import with_class_weights
from tablewright.rating.filing import Filing
from tablewright.rating.listing import Listing
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import bin_rows
from tablewright_runtime.record import TrainingRows

_Z = 1.959964
# Bands were cut where their training rows happen to differ. Without this, those rows' intervals cover as little as 89%.
_SELECTION = 1.15
_LEVELLING_STEPS = 6
_MOST_JOINT_BANDS = 2500  # time grows as their cube. Past this many, each table is judged with the others held fixed
_PRIOR_SPREAD = 10.0  # in large effects: a prior that only keeps tables that repeat each other apart


class Interval(NamedTuple):
    """NaN where a band has no rows, or has them all."""

    low: Floats
    high: Floats


def intervals_of(filing: Filing, sample: Sample) -> dict[Listing, Interval]:
    """One-way tables are estimated together, since features go together. An interaction's cells stand alone."""
    model, objective = filing.model, objective_of(filing.model)
    if not has_known_loss(model) or not np.ptp(sample.y):
        return {}
    independent = observations(sample, objective, 0)[0]
    rates = with_class_weights(independent, model.record, independent.y).as_rates()
    likelihood = Likelihood(objective, rates.y, rates.weights, groups=rates.groups)
    raw = model.evaluate(model.output("raw"), rates.rows) + (0.0 if rates.offset is None else rates.offset)
    for _ in range(_LEVELLING_STEPS):  # the rows may be of a better or worse time, which is no band's doing
        residuals, hessians = likelihood.derivatives(raw)
        raw = raw + np.clip(residuals.sum() / hessians.sum(), -likelihood.unit, likelihood.unit)
    bins, precision = bin_rows(model.features, rates.rows), (_PRIOR_SPREAD * likelihood.unit) ** -2
    one_way = [table for table in filing.tables if len(table.columns) == 1]
    reach = _Z * (_SELECTION if TrainingRows.of(sample.rows) in model.record.training_rows else 1.0)
    intervals = {}
    if sum(map(len, one_way)) <= _MOST_JOINT_BANDS:
        steps = _joint_steps(filing, one_way, bins, residuals, hessians, precision)
        intervals = {
            table: _around(table, bins, step, reach * errors)
            for table, (step, errors) in zip(one_way, steps, strict=True)
        }
    for table in filing.tables:
        if table not in intervals:
            rows = table.locate(bins)
            total, information, spread = (
                np.bincount(rows, part, len(table)) for part in (residuals, hessians, residuals**2)
            )
            errors = np.sqrt(np.maximum(information, spread)) / (information + precision)
            intervals[table] = _around(table, bins, total / (information + precision), reach * errors)
    return intervals


def _joint_steps(
    filing: Filing, tables: Sequence[Listing], bins: Ints, residuals: Floats, hessians: Floats, precision: float
) -> list[tuple[Floats, Floats]]:
    """For each table, its steps and their standard errors: the model's, or the sandwich's where that is larger."""
    starts = np.cumsum([1, *map(len, tables)])
    cells = np.zeros((len(residuals), 1 + len(tables)), np.int32)
    for place, table in enumerate(tables):
        cells[:, 1 + place] = table.locate(bins) + starts[place]
    totals, information = normal_equations(cells, residuals, hessians, starts[-1])
    spread = normal_equations(cells, residuals, residuals**2, starts[-1])[1]
    ridge = np.diag(precision + 1e-10 * information.diagonal())
    inverse = cho_solve(cho_factor(information + ridge), np.eye(len(totals)))
    sandwiched, steps = inverse @ spread, []
    for table, start in zip(tables, starts.tolist(), strict=False):
        bands = slice(start, start + len(table))
        centring = np.eye(len(table)) - table.shares(filing.shares)  # as the values are centred
        rows = centring @ inverse[bands]
        by_model = (rows[:, bands] * centring).sum(axis=1)
        by_sandwich = (centring @ sandwiched[bands] * rows).sum(axis=1)
        steps.append((rows @ totals, np.sqrt(np.maximum(by_model, by_sandwich).clip(0))))
    return steps


def _around(table: Listing, bins: Ints, steps: Floats, margins: Floats) -> Interval:
    is_held = np.bincount(table.locate(bins), minlength=len(table)) > 0
    values = np.where(is_held & (is_held.sum() > 1), table.values, np.nan)
    return Interval(values + np.minimum(steps - margins, 0), values + np.maximum(steps + margins, 0))
