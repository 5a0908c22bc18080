"""Many small trees for a single row, without walking them.

Each tree has a byte with a bit per leaf, left to right. A split that goes right rules out the leaves on its left,
and the row's leaf is the first that is not ruled out. What a bin rules out in all trees is one stored run of words.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Structs, struct, structs
from tablewright_runtime.layout.lookups import Lookups
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import mask_of

LEAVES = 8  # of a small tree, and small trees in a word
FIRST_LEFT_IN = np.array([(~byte & (byte + 1)).bit_length() - 1 for byte in range(255)], np.uint8)
# The store grows with bins times trees. Past these, it no longer beats walking.
_MOST_BYTES = 1_500_000
_MOST_COLUMNS = 100
_RULING = struct("column start")  # in ruled_out
_WORD = struct("accumulator start")  # of its trees' values, LEAVES for each


class SmallTrees(NamedTuple):
    ruled_out: NDArray[np.uint64]  # for each bin of each feature in `rulings`, a word for each row of `words`
    rulings: Structs
    words: Structs


def plan_small_trees(lookups: Lookups) -> tuple[SmallTrees, list[TreeTable]]:
    """The plan, and the trees that are left to walk."""
    small = [table for table in lookups.trees if table.cells <= LEAVES and len(table.channels) == 1]
    columns = sorted({column for table in small for column in table.columns})
    first_row = np.cumsum([0, *(lookups.features[column].n_bins for column in columns)]).tolist()
    if first_row[-1] * len(small) > _MOST_BYTES or len(columns) > _MOST_COLUMNS:
        small, columns, first_row = [], [], [0]

    by_channel: dict[Channel, list[TreeTable]] = defaultdict(list)
    for table in small:
        by_channel[table.channels[0]].append(table)
    words = [same[first : first + LEAVES] for same in by_channel.values() for first in range(0, len(same), LEAVES)]
    words += [[]] * (-len(words) % 4)  # whole vectors
    ruled_out = np.zeros((len(words), LEAVES, first_row[-1]), np.uint8)
    spans = {column: slice(*first_row[n : n + 2]) for n, column in enumerate(columns)}
    stored = [
        lookups.store(word[0].channels if word else [Channel(0)], _fill(word_bytes, word, spans))[0]
        for word_bytes, word in zip(ruled_out, words, strict=True)
    ]
    packed = np.ascontiguousarray(ruled_out.transpose(2, 0, 1)).ravel().view("<u8").astype(np.uint64)
    rulings = structs([(column, span.start * len(words)) for column, span in spans.items()], _RULING)
    taken = set(small)
    return SmallTrees(packed, rulings, structs(stored, _WORD)), [table for table in lookups.trees if table not in taken]


def _fill(ruled_out: NDArray[np.uint8], word: Sequence[TreeTable], spans: dict[int, slice]) -> NDArray[np.float64]:
    """Fills one word's bytes, [trees, bins], and gives its values."""
    values = np.zeros((LEAVES * LEAVES, 1))
    for number, table in enumerate(word):
        tree, on_left = table.tree, [0] * table.tree.n_splits
        left = tree.left.tolist()
        for rank, (leaf, path) in enumerate(tree.paths()):
            values[number * LEAVES + rank] = table.values[leaf]
            for split, taken in zip(path, (*path, ~leaf)[1:], strict=True):
                on_left[split] |= (taken == left[split]) << rank
        for split, column in enumerate(tree.column.tolist()):
            by_bin = ruled_out[number, spans[column]]
            by_bin[mask_of(tree.right_set(split), len(by_bin))] |= on_left[split]
    return values
