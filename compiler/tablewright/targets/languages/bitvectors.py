"""Many small tables, scored at once by the bitvectors of QuickScorer (Lucchese and others, 2015).

Each cell has a bit, and each bin of a feature rules out the cells that do not hold it. The cells that no bin of a row
rules out are the row's. No byte is shared by two tables, so at most one bit of a byte is left.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tablewright.algebra.grid_trees import boxes_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import Channel, Table

_MOST_CELLS = 64  # of a table. Past this, clearing its bits costs more than finding its cell
_FEWEST_TABLES = 8
_MOST_BITS = 2**27  # that the generated code expands the flips to: 16 MB
_MOST_COLUMNS = 100


class RuledOut(NamedTuple):
    channel: Channel
    values: Floats  # for each bit
    # By column: for each bin, how many bits differ from those that the bin before rules out, and then those bits.
    flips: dict[int, tuple[Ints, Ints]]


def split_off_bitvectors(features: Sequence[Feature], tables: Sequence[Table]) -> tuple[list[RuledOut], list[Table]]:
    """A group for each channel that has many small tables, and the tables that are left."""
    by_channel: dict[Channel, list[Table]] = defaultdict(list)
    for table in tables:
        if len(table.channels) == 1 and table.columns and table.cells <= _MOST_CELLS and table.values.any():
            by_channel[table.channels[0]].append(table)
    groups, taken, room = [], set(), _MOST_BITS
    for channel, members in by_channel.items():
        columns = sorted({column for table in members for column in table.columns})
        bits = sum(features[column].n_bins for column in columns) * sum(table.cells + 7 for table in members)
        if len(members) >= _FEWEST_TABLES and len(columns) <= _MOST_COLUMNS and bits <= room:
            groups.append(_ruled_out(features, channel, members, columns))
            taken.update(members)
            room -= bits
    return groups, [table for table in tables if table not in taken]


def _ruled_out(features: Sequence[Feature], channel: Channel, tables: list[Table], columns: list[int]) -> RuledOut:
    sizes = [-(-np.count_nonzero(table.values) // 8) * 8 for table in tables]
    values = np.zeros(-(-sum(sizes) // 64) * 64)
    ruled_out = {column: np.zeros((len(values), features[column].n_bins), np.bool_) for column in columns}
    for table, first in zip(tables, np.cumsum([0, *sizes]).tolist(), strict=False):
        kept = ((value, box) for cell, box in boxes_of(table, features) if (value := table.values[cell, 0]))
        for bit, (value, box) in enumerate(kept, first):
            values[bit] = value
            for column, inside in box.items():
                ruled_out[column][bit] = ~inside
    ruled_out[columns[0]][values == 0] = True  # the padding
    flips = {}
    for column, out in ruled_out.items():
        changed = np.diff(out, axis=1, prepend=False).T
        flips[column] = changed.sum(axis=1), changed.nonzero()[1].astype(np.int32)
    return RuledOut(channel, values, flips)
