"""Rows as a grid. They must cover each case once, apart from inputs that the table does not mention at all."""

from collections.abc import Sequence

import numpy as np

from tablewright.rating.spelling import spelling_of
from tablewright.review.table_import.layouts import Entry
from tablewright_runtime.arrays import Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import MISSING_BIN, Feature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.unknowns import unseen_label_bin


def cover(
    entries: Sequence[Entry], places: Sequence[int], features: Sequence[Feature], bins: Sequence[Sequence[list[int]]]
) -> tuple[list[Ints], Ints, list[list[int]]]:
    """The level of each bin on each axis, the row of each cell, and on each axis the bins that no row mentions.

    `bins` is by axis, then by row. `places` has each axis's position among the bands of an entry.
    """
    levels, absent = zip(*(_levels(feature, rows) for feature, rows in zip(features, bins, strict=True)), strict=True)
    shape = [int(by_bin.max()) + 1 for by_bin in levels]
    check_limit("cells", int(np.prod(shape, dtype=float)))
    owners = np.full(shape, -1, np.int32)

    def words(cell: Sequence[int]) -> str:
        chosen = (
            np.setdiff1d(np.flatnonzero(by_bin == level), unmentioned).astype(int).tolist()
            for by_bin, level, unmentioned in zip(levels, cell, absent, strict=True)
        )
        return " with ".join(f"{f.name} {spelling_of(f).words(some)}" for f, some in zip(features, chosen, strict=True))

    for row, entry in enumerate(entries):
        sides = [np.unique(by_bin[rows[row]]) for by_bin, rows in zip(levels, bins, strict=True)]
        if ((taken := owners[np.ix_(*sides)]) >= 0).any():
            shared = [side[at] for side, at in zip(sides, np.argwhere(taken >= 0)[0], strict=True)]
            other = entries[owners[tuple(shared)]]
            place = next((p for p in places if entry.bands[p][0].text != other.bands[p][0].text), places[0])
            cell, earlier = entry.bands[place][0], other.bands[place][0]
            raise cell.refusal(
                f"overlaps {earlier.address.removeprefix(cell.origin)} ({earlier.text[:60]!r}): both cover "
                f"{words(shared)}. Narrow one, or delete it."
            )
        owners[np.ix_(*sides)] = row
    if (owners < 0).any():
        raise _gap(entries, places, owners, words(np.argwhere(owners < 0)[0].tolist()))
    return list(levels), owners, list(absent)


def _levels(feature: Feature, rows: Sequence[list[int]]) -> tuple[Ints, list[int]]:
    """Bins share a level if the same rows hold them. A blank or a new label that none holds joins the first row."""
    holders: list[list[int]] = [[] for _ in range(feature.n_bins)]
    for number, band in enumerate(dict.fromkeys(map(tuple, rows))):
        for bin_number in band:
            holders[bin_number].append(number)
    absent = [n for n in (MISSING_BIN, unseen_label_bin(feature)) if n is not None and not holders[n]]
    keys = [tuple(holders[rows[0][-1] if n in absent else n]) or (-1 - n,) for n in range(feature.n_bins)]
    level_of = {key: level for level, key in enumerate(dict.fromkeys([*keys[1:], keys[0]]))}
    return np.array([level_of[key] for key in keys], np.int32), absent


def _gap(entries: Sequence[Entry], places: Sequence[int], owners: Ints, words: str) -> TablewrightError:
    hole, covered = np.argwhere(owners < 0)[0], np.argwhere(owners >= 0)
    beside = covered[np.abs(covered - hole).sum(axis=1).argmin()]
    cell = entries[int(owners[tuple(beside)])].bands[places[int((beside != hole).argmax())]][0]
    return cell.refusal(f"is beside a gap: no row covers {words}. Widen a band, or add a row.")
