"""Makes a sum of tables independent of the order in which it is added up.

Cells are rounded to a multiple of a power of two that is about the last bit of the largest possible total.
Every partial sum is then a double with no rounding, so all targets get the same bits in whatever order they add.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import Channel, TableSum, value_channels

AGREEMENT = 1e-12  # two results agree when |a - b| <= AGREEMENT * (1 + |b|)
# Above this size of score, the order of additions alone could break the agreement on a result near zero.
_LARGE_SCORE = 100.0


def with_exact_sums(sums: TableSum, features: Sequence[Feature]) -> TableSum:
    """The rounded sum, or the sum itself where rounding so many cells could move a score by the bound."""
    position: dict[Channel, int] = defaultdict(lambda: len(position))
    constants = [position[channel] for channel in value_channels(sums.n_outputs)]
    table_positions = [[position[channel] for channel in table.channels] for table in sums.tables]
    owner = np.concatenate([constants, *table_positions], dtype=np.intp)
    largest = np.concatenate([np.abs(sums.intercept), *(np.abs(table.values).max(axis=0) for table in sums.tables)])
    # The margin leaves room for the cells that round up.
    _, exponent = np.frexp(np.bincount(owner, largest) * (1 + 2.0**-20))
    quantum = np.ldexp(1.0, np.maximum(exponent - 53, -1000))

    reach = np.array([_reach(channel, features) for channel in position])[owner]
    drift = np.hypot.reduce(quantum[owner] * reach) / np.sqrt(12)
    if 8 * drift > AGREEMENT and np.hypot.reduce(largest * reach) <= _LARGE_SCORE:
        return sums
    tables = (
        replace(table, values=np.rint(table.values / quantum[positions]) * quantum[positions])
        for table, positions in zip(sums.tables, table_positions, strict=True)
    )
    return TableSum(np.rint(sums.intercept / quantum[constants]) * quantum[constants], tuple(tables))


def _reach(channel: Channel, features: Sequence[Feature]) -> float:
    """The most that one unit of the channel can add to its output."""
    feature = features[channel.column]
    if channel.part == "slope" and isinstance(feature, NumericFeature) and feature.span:
        return feature.span[1] - feature.centre
    return 1.0
