"""Shapley values row by row, for trees whose paths have too many features to tabulate."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.contributions import quadrature
from tablewright_runtime.features import Feature, Reference, bin_rows
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.threads import run_in_chunks

_CHUNK_ROWS = 4096


def add_deep_contributions(
    totals: Floats,
    trees: Sequence[TreeTable],
    features: Sequence[Feature],
    reference: Reference,
    rows: Floats,
    n_jobs: int | None,
) -> None:
    """Adds to `totals`, [N, F, K]. A leaf is a product of indicators, which has a closed form."""
    bins = bin_rows(features, rows)

    def add_chunk(table: TreeTable, chunk: slice) -> None:
        outputs = np.array([channel.output for channel in table.channels], np.int32)
        for leaf, box in table.tree.boxes(features):
            inside = np.array([mask[bins[column, chunk]] for column, mask in box.items()])
            shares = np.array([reference[column] @ mask for column, mask in box.items()])
            values, columns = np.ascontiguousarray(table.values[leaf]), np.array(list(box), np.int32)
            _add_leaf(totals[chunk], columns, outputs, values, inside, shares, *quadrature(len(box)))

    for table in trees:
        run_in_chunks(partial(add_chunk, table), len(rows), _CHUNK_ROWS, n_jobs)


@kernel
def _add_leaf(
    totals: Floats,
    columns: Ints,
    outputs: Ints,
    values: Floats,
    inside: Mask,
    shares: Floats,
    points: Floats,
    weights: Floats,
) -> None:
    n_features, n_rows = inside.shape
    integral, product = np.zeros((n_features, n_rows)), np.empty(n_rows)
    for point in range(len(points)):
        t = points[point]
        product[:] = weights[point]
        for feature in range(n_features):
            absent = (1.0 - t) * shares[feature]
            for row in range(n_rows):
                product[row] *= absent + t if inside[feature, row] else absent
        # Dividing the feature's own factor out again, times (indicator - share), needs no division by the share.
        for feature in range(n_features):
            gain, loss = (1.0 - shares[feature]) / ((1.0 - t) * shares[feature] + t), -1.0 / (1.0 - t)
            for row in range(n_rows):
                integral[feature, row] += product[row] * (gain if inside[feature, row] else loss)
    for row in range(n_rows):
        for feature in range(n_features):
            for channel in range(len(outputs)):
                totals[row, columns[feature], outputs[channel]] += values[channel] * integral[feature, row]
