"""Refits a softmax model. With the other scores held, a class's is a logistic model of it against the rest."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from tablewright.algebra.moving import added
from tablewright.data.objectives import Objective
from tablewright.fitting.likelihood import Likelihood
from tablewright.fitting.refitting import refitted
from tablewright.fitting.refitting.changes import Rows
from tablewright_runtime.arrays import Floats
from tablewright_runtime.model import Model
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.tables import Channel, Table, TableSum, by_channel, only_channels

_SWEEPS = 3  # of block coordinate descent. Each starts a class from its old values, so that the prior stays on those


def refitted_by_class(
    model: Model, rows: Rows, likelihood: Likelihood, raw: Floats, frozen: Collection[Table], penalty: float
) -> Model:
    """`raw` [N, K] are the old scores."""
    latest, fits = raw.copy(), {}
    for output in [*range(raw.shape[1])] * _SWEEPS:
        views = {table: view for table in model.sums.tables if (view := _of_output(table, output))}
        alone = replace(model, sums=TableSum(model.sums.intercept[[output]], tuple(views.values())), link="logit")
        offset = raw[:, output] - logsumexp(np.delete(latest, output, axis=1), axis=1)
        binary = replace(likelihood, objective=Objective("logistic"), y=1.0 * (likelihood.y == output), offset=offset)
        sums = refitted(alone, rows, binary, [views[table] for table in frozen if table in views], penalty).sums
        latest[:, output], fits[output] = Scorer(model.features, sums)(rows.encoded)[:, 0], (views, sums)

    tables, coarse = {table: table for table in model.sums.tables}, []
    for output, (views, sums) in fits.items():
        for (table, old), new in zip(views.items(), sums.tables, strict=False):
            if new is not old:
                change = added(new, {channel: -cells for channel, cells in _cells(old, 0).items()})
                tables[table] = added(tables[table], _cells(change, output))
        coarse += [replace(table, channels=(Channel(output),)) for table in sums.tables[len(views) :]]
    intercept = np.concatenate([sums.intercept for _, sums in fits.values()])
    return replace(model, sums=TableSum(intercept, (*tables.values(), *coarse)))


def _of_output(table: Table, output: int) -> Table | None:
    return only_channels(table, {c: c._replace(output=0) for c in table.channels if c.output == output})


def _cells(table: Table, output: int) -> dict[Channel, Floats]:
    return {channel._replace(output=output): cells for channel, cells in by_channel(table).items()}
