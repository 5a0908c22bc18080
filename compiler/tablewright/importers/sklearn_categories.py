"""The category splits of scikit-learn's trees and forests, which it has had since 1.10."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tablewright.importers.forest import Indices, ranges
from tablewright_runtime.errors import TablewrightError

_BIT_SET, _HASHED = 1, 2  # kinds of split. Extra trees send a label left by its hash.
_MOST_ROUTES = 50_000_000


def category_splits(trees: Sequence[Any], splits: Indices, column: Indices) -> tuple[Indices, Indices, Indices]:
    """Which of `splits` test a category, and the codes that go left there, as (position in `splits`, code)."""
    if not hasattr(trees[0], "split_kind") or (trees[0]._n_categories <= 0).all():
        return splits[:0], splits[:0], splits[:0]
    kinds = np.concatenate([tree.split_kind for tree in trees])[splits]
    listing = np.flatnonzero(np.isin(kinds, (_BIT_SET, _HASHED)))
    n_labels = trees[0]._n_categories[column[listing]]
    if n_labels.sum() > _MOST_ROUTES:
        raise TablewrightError(
            f"The categorical splits of this forest route {n_labels.sum():,} labels in all, and the limit is "
            f"{_MOST_ROUTES:,}. Train fewer or shallower trees, or group the rare labels."
        )
    words = np.concatenate([tree._left_cat_bitset for tree in trees])[splits]
    owner, codes = np.repeat(listing, n_labels), ranges(np.zeros_like(listing), n_labels).astype(np.uint32)
    if (kinds == _HASHED).any():
        left = _lowbias32(words[owner, 0] ^ codes) & 1
    else:
        left = words[owner, codes // 32] >> codes % 32 & 1
    return listing, owner[left == 1], codes[left == 1].astype(np.int64)


def _lowbias32(keys: Any) -> Any:
    """Wellons' integer hash."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        keys = (keys ^ keys >> shift) * np.uint32(factor)
    return keys ^ keys >> 16
