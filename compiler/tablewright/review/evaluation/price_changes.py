"""Dislocation: how far prices move from a baseline's, and what caps on that move would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real

import numpy as np

from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.sums import Sums, totals
from tablewright.review.evaluation.tally import Group
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.record import FEWEST_ROWS

DEFAULT_CAPS = (0.05, 0.1, 0.25)
_EDGES = (-0.5, -0.25, -0.1, -0.05, -0.02, 0.02, 0.05, 0.1, 0.25, 0.5)
_NAMES = (
    f"below {_EDGES[0]:+.0%}",
    *(f"{a:+.0%} to {b:+.0%}" for a, b in pairwise(_EDGES)),
    f"{_EDGES[-1]:+.0%} or more",
)


@dataclass(frozen=True)
class PriceChanges:
    caps: Sequence[float] = DEFAULT_CAPS  # each limits a rise and a fall alike

    def __post_init__(self) -> None:
        if not all(isinstance(cap, Real) and 0 < cap < np.inf for cap in self.caps):
            raise TablewrightError(f"caps={self.caps!r} is not valid. Give shares above 0, such as [0.1, 0.25].")

    def sums_of(self, groups: Ints, n_groups: int, amounts: Floats, old: Floats, ratios: Floats) -> Sums:
        changes, before = ratios - 1, amounts * old
        addends = np.stack([np.ones(len(old)), amounts, before, before * changes], axis=1)
        places = groups * len(_NAMES) + np.searchsorted(_EDGES, changes, "right")
        capped = np.zeros((n_groups, len(self.caps), 3))
        for place, cap in enumerate(self.caps):
            parts = [amounts * (changes > cap), amounts * (changes < -cap), before * changes.clip(-cap, cap)]
            capped[:, place] = totals(groups, np.stack(parts, axis=1), n_groups)
        return {"changes": totals(places, addends, n_groups * len(_NAMES)).reshape(n_groups, -1, 4), "capped": capped}

    def rows(self, groups: Sequence[Group], sums: Sums) -> tuple[list[Row], list[Row]]:
        """By size of change, and by cap. The first cap of each group is none at all."""
        shown = [replace(group, sums=sums) for group in groups if "changes" in sums]
        shown = [group for group in shown if group["changes"][:, 0].sum() >= FEWEST_ROWS]
        return [row for g in shown for row in _by_size(g)], [row for g in shown for row in self._by_cap(g)]

    def _by_cap(self, group: Group) -> Iterator[Row]:
        _, amount, before, change = group["changes"].sum(axis=0)
        for cap, (up, down, moved) in zip([np.nan, *self.caps], [(0, 0, change), *group["capped"]], strict=True):
            shares = {"share_capped_up": up / amount, "share_capped_down": down / amount}
            yield {"group": group.name, "cap": cap, **shares, "total_change": moved / before}


def _by_size(group: Group) -> Iterator[Row]:
    whole = group["changes"][:, 1].sum()
    for name, (rows, amount, before, change) in zip(_NAMES, group["changes"], strict=True):
        figures = {"rows": rows, "share": amount / whole, "mean_change": change / before}
        yield {"group": group.name, "change": name, **({} if 0 < rows < FEWEST_ROWS else figures)}
