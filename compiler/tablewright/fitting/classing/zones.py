"""A map: one smooth surface over two coordinates, cut into the rectangles that come closest to it."""

from dataclasses import dataclass

import numpy as np

from tablewright.fitting import credibility
from tablewright.fitting.cells import totals_by, totals_by_cell
from tablewright.fitting.classing.backfitting import Smoother
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright.fitting.classing.partitions import best_bands
from tablewright.fitting.solver import Term, basis_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel
from tablewright_runtime.trees import Edges, Tree, edges_of

_MOST_STRIPS = 20  # along each coordinate: smoothing takes their sixth power in time
_REACH = 0.15  # of the map's width: the distance over which risk is alike


class Map(Smoother):
    """Its cells are those of a grid of strips. A row that lacks a coordinate is in one of two more."""

    def __init__(self, x: FineClasses, y: FineClasses, sizes: Floats, max_zones: int) -> None:
        self.coordinates, self.max_zones = (x, y), max_zones
        self.strips = [_strips(classes) for classes in self.coordinates]
        self.shape = tuple(int(strips.max()) + 1 for strips in self.strips)
        n_grid = self.shape[0] * self.shape[1]
        across, down = (s[c.of_row] for s, c in zip(self.strips, (x, y), strict=True))
        cells = np.where(across < 0, n_grid, np.where(down < 0, n_grid + 1, across * self.shape[1] + down))
        super().__init__(cells.astype(np.uint16), n_grid + 2, (x.column, y.column))
        self.sizes = np.column_stack([totals_by_cell(self.cells, size, n_grid + 2) for size in sizes])
        centres = np.stack(np.meshgrid(*(np.linspace(0, 1, size) for size in self.shape), indexing="ij")).reshape(2, -1)
        self._kernel = np.eye(n_grid + 2)
        self._kernel[:n_grid, :n_grid] = np.exp(-np.hypot(*(centres[:, None] - centres[:, :, None])) / _REACH)

    def smooth(self, residuals: Floats, hessians: Floats) -> Floats:
        self._effects, self.evidence, self.prior = credibility.of_neighbours([self._kernel], residuals, hessians)
        self.hessians = hessians
        return self._effects

    def banded(self, price: float) -> "Zones":
        """A zone's price rises until there are few enough."""
        parts = np.column_stack([self._effects * self.hessians, self.hessians, self.sizes])[:-2]
        totals = np.pad(parts.reshape(*self.shape, -1).cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
        least = np.maximum(*(classes.least for classes in self.coordinates))
        while (zones := self._zones(_best_cuts(totals, least, price))).size > self.max_zones and price < np.inf:
            if zones.size <= 1 + (self.sizes[-2:, 0] > 0).sum():
                break
            price *= 1.1
        return zones

    def _zones(self, cuts: Ints) -> "Zones":
        splits: list[tuple[int, Edges]] = []
        children: list[list[int]] = []
        levels = np.full(len(self.values), -1, np.int32)
        grid, blanks = levels[:-2].reshape(self.shape), np.flatnonzero(self.sizes[-2:, 0]).tolist()

        def leaf(cells: Ints) -> int:
            cells[...] = number = levels.max() + 1
            return int(~number)

        def node(box: list[int], blanks: list[int]) -> int:
            cut = int(cuts[*box])
            if not blanks and not cut:
                return leaf(grid[box[0] : box[1], box[2] : box[3]])
            axis, number = blanks[0] if blanks else int(cut < 0), len(splits)
            strips = self.strips[axis][self.coordinates[axis].of_bin]
            splits.append((self.columns[axis], edges_of(strips < 0 if blanks else strips >= abs(cut))))
            children.append([])
            if blanks:
                children[number] = [node(box, blanks[1:]), leaf(levels[len(levels) - 2 + axis :][:1])]
            else:
                low, high = list(box), list(box)
                low[2 * axis + 1] = high[2 * axis] = abs(cut)
                children[number] = [node(low, []), node(high, [])]
            return number

        node([0, self.shape[0], 0, self.shape[1]], blanks)
        left, right = ([pair[side] for pair in children] for side in (0, 1))
        tree = Tree.of([column for column, _ in splits], left, right, [edges for _, edges in splits])
        return Zones(self, np.maximum(levels, 0), tree)


@dataclass(frozen=True, eq=False)
class Zones:
    effect: Map
    levels: Ints  # of each cell of the map
    tree: Tree

    @property
    def size(self) -> int:
        return self.tree.n_leaves

    @property
    def of_strips(self) -> Ints:
        """[across, down]: the zone where two strips cross."""
        return self.levels[:-2].reshape(self.effect.shape)

    @property
    def term(self) -> Term:
        effect = self.effect
        covariance = credibility.of_bands(effect.prior, self.levels, effect.hessians)
        shares = totals_by(self.levels, effect.sizes[:, 0])
        return Term(self.levels[effect.cells], basis_of(credibility.centred(covariance, shares)))


def _strips(classes: FineClasses) -> Ints:
    """The strip of each class, or -1 for missing and special ones. Strips hold about equal weight."""
    shares = classes.shares[classes.n_special :, None]
    most = min(_MOST_STRIPS, classes.max_bands)
    strips = best_bands(np.cumsum(shares)[:, None] * shares, shares, shares, np.zeros(1), most, 0.0)
    return np.concatenate([np.full(classes.n_special, -1, np.int32), strips])


@kernel
def _best_cuts(totals: Floats, least: Floats, price: float) -> Ints:
    """Optimal guillotine cuts. For each rectangle: the strip at which it is cut across, minus that if down, or 0."""
    n_across, n_down = totals.shape[0], totals.shape[1]
    gains = np.full((n_across, n_across, n_down, n_down), -np.inf)
    cuts = np.zeros((n_across, n_across, n_down, n_down), np.int32)
    inside = np.empty(totals.shape[2])
    for west in range(n_across - 1, -1, -1):
        for east in range(west + 1, n_across):
            for south in range(n_down - 1, -1, -1):
                for north in range(south + 1, n_down):
                    is_thin = False
                    for part in range(len(inside)):
                        inside[part] = totals[east, north, part] - totals[west, north, part]
                        inside[part] -= totals[east, south, part] - totals[west, south, part]
                        is_thin |= part >= 2 and inside[part] < least[part - 2]
                    if is_thin:
                        continue
                    best, where = inside[0] ** 2 / inside[1] - price, 0
                    for cut in range(west + 1, east):
                        if gains[west, cut, south, north] + gains[cut, east, south, north] > best:
                            best, where = gains[west, cut, south, north] + gains[cut, east, south, north], cut
                    for cut in range(south + 1, north):
                        if gains[west, east, south, cut] + gains[west, east, cut, north] > best:
                            best, where = gains[west, east, south, cut] + gains[west, east, cut, north], -cut
                    gains[west, east, south, north], cuts[west, east, south, north] = best, where
    return cuts
