"""Chooses, by an engine's measured costs, which tables the query holds. Every choice has the same sum."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf, log2
from typing import NamedTuple

from tablewright.algebra.lowering import lower_sum
from tablewright.targets.sql.corrections import corrections_of
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.guards import GuardBuilder, GuardedSum
from tablewright.targets.sql.likely_rows import guessed_shares
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.fusing import fuse_grids
from tablewright_runtime.grids import axes_of_splits, cells_of, grid_of_leaves
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable

_GRID_SIZES = (32, 256, 1024, 4096, 16384)
_SMALL_TREE_CELLS = 128  # with no small trees as whole grids, depth 4 was up to 1.2x slower on DuckDB
_GRID_ORDER = 3
_MOST_LEAVES_TO_REGRID = 20_000  # with no trees as grids, depth 3 was 1.3x to 2.9x slower on DuckDB
# The rows over which planning is spread, and the power of the size by which the time is multiplied. A model of few
# tables stays short and quick to plan. One of many is slow enough that speed comes first. Priced like the many, a few
# tables took up to 8x the text, to save an estimated 4% to 28% of the time.
_FEW_TABLES = 120
_FOR_FEW_TABLES, _FOR_MANY_TABLES = (100_000, 0.12), (500_000, 0.03)
# Up to this many tables a model can score one row quickly, and a batch may take this much longer to keep it so.
_MOST_QUICK_TABLES, _PRICE_OF_SLOW_PLAN = 400, 1.5
_LOOKUPS_FOR_A_BIN = 6  # left out of the ranking, small savings bought up to 2.3x the text
_WORD_CANDIDATES = 400  # keeps packing linear in the number of grids
# Corrections multiply with a table's order and cells, and pay only when there are many tables to share their tests.
_CORRECTED_ORDER, _CORRECTED_LEAVES, _CORRECTED_CELLS = 4, 32, 256
_FEWEST_CORRECTED_TABLES, _MOST_CORRECTED_NUMBERS = 32, 100_000
_FEW_BINS = 300  # past which a number takes longer to work on
_NUMBER_BYTES, _BRANCH_BYTES, _LOOKUP_BYTES = 21, 30, 30


@dataclass(frozen=True)
class Layout:
    """Grids that are looked up, in groups whose positions share one integer; nested CASE; guarded corrections."""

    intercept: Sequence[float]
    words: list[list[GridTable]]
    branched: list[Table]
    guarded: dict[Channel, GuardedSum] = field(default_factory=dict)


class Estimate(NamedTuple):
    row_time: float
    plan_time: float
    size: float


def stored_layout(sums: TableSum) -> Layout:
    """The model's own tables, for people to query."""
    grids, trees = _by_kind(sums)
    return Layout(sums.intercept.tolist(), [[grid] for grid in grids], list(trees))


def fast_layout(
    features: Sequence[Feature], sums: TableSum, dialect: Dialect, room: float, reference: Reference | None
) -> Layout:
    """The fastest layout that should fit in `room` bytes, or else the smallest."""
    binning = _LOOKUPS_FOR_A_BIN * dialect.costs.lookup * len({c for table in sums.tables for c in table.columns})
    room = min(room, dialect.comfortable_bytes)
    rows, price_of_size = _FOR_FEW_TABLES if len(sums.tables) <= _FEW_TABLES else _FOR_MANY_TABLES
    quick_bytes = dialect.quick_bytes if len(sums.tables) <= _MOST_QUICK_TABLES else inf

    def rank(layout: Layout) -> tuple[float, float]:
        cost = estimate(features, layout, dialect)
        price = cost.size**price_of_size * (_PRICE_OF_SLOW_PLAN if cost.size > quick_bytes else 1)
        return max(cost.size, room), (binning + cost.row_time + cost.plan_time / rows) * price

    def fastest(part: TableSum) -> Layout:
        return min((_laid_out(candidate, dialect) for candidate in _candidates(features, part, room)), key=rank)

    layouts = [fastest(sums)]
    small = [table for table in sums.tables if _has_few_corrections(table)] if dialect.guard_nesting else []
    if guarded := _guarded(features, small, dialect, reference):
        others = tuple(table for table in sums.tables if not _has_few_corrections(table))
        layouts.append(replace(fastest(TableSum(sums.intercept, others)), guarded=guarded))
    return min(layouts, key=rank)


def field_bits(grid: GridTable) -> int:
    """Positions count from 1."""
    return grid.cells.bit_length()


def estimate(features: Sequence[Feature], layout: Layout, dialect: Dialect) -> Estimate:
    costs, has_arrays = dialect.costs, dialect.has_arrays
    lookups = maps = operations = numbers = size = levels = branches = 0.0
    for word in layout.words:
        n_bins = [features[column].n_bins for column in {column for grid in word for column in grid.columns}]
        channels, values = sum(len(grid.channels) for grid in word), sum(grid.values.size for grid in word)
        lookups, maps = lookups + channels, maps + len(n_bins)
        operations += len(n_bins) + channels * (3 if len(word) > 1 else 1)
        numbers += sum(n_bins) + values
        size += sum(n_bins) * (1 + 0.25 * sum(map(field_bits, word))) + values * _NUMBER_BYTES
    for table in layout.branched:
        channels = len(table.channels)
        copies, looked_up = (1, channels) if has_arrays and channels > 1 else (channels, 0)
        levels += log2(table.cells) * copies
        branches += (table.cells - 1) * copies
        lookups, operations = lookups + looked_up, operations + channels
        size += table.values.size * _NUMBER_BYTES
    guarding, binned = 0.0, {column for word in layout.words for grid in word for column in grid.columns}
    for guarded in layout.guarded.values():
        guarding += guarded.steps * costs.guard
        branches += sum(1 for _ in guarded.common.nested())
        for part in (*guarded.common.nested(), *guarded.rare.nested()):
            size += _BRANCH_BYTES + _NUMBER_BYTES * (1 + sum(map(len, part.lookups.values())))
    maps += _LOOKUPS_FOR_A_BIN / 2 * len(binned) * dialect.compares_values
    return Estimate(
        lookups * costs.lookup + maps * costs.map + operations * costs.operation + levels * costs.branch + guarding,
        (lookups + maps) * costs.plan_lookup + numbers * costs.plan_number + branches * costs.plan_branch,
        size + (lookups + maps) * _LOOKUP_BYTES + branches * _BRANCH_BYTES,
    )


def _by_kind(sums: TableSum) -> tuple[list[GridTable], list[TreeTable]]:
    tables = sums.tables
    return [t for t in tables if isinstance(t, GridTable)], [t for t in tables if isinstance(t, TreeTable)]


def _laid_out(sums: TableSum, dialect: Dialect) -> Layout:
    grids, trees = _by_kind(sums)
    if dialect.has_arrays:
        return Layout(sums.intercept.tolist(), _pack(grids, dialect.word_bits), list(trees))
    return Layout(sums.intercept.tolist(), [], [*grids, *trees])


def _has_few_corrections(table: Table) -> bool:
    most_cells = _CORRECTED_LEAVES if isinstance(table, TreeTable) else _CORRECTED_CELLS
    order = table.tree.order if isinstance(table, TreeTable) else len(table.axes)
    return order <= _CORRECTED_ORDER and table.cells <= most_cells


def _guarded(
    features: Sequence[Feature], tables: Sequence[Table], dialect: Dialect, reference: Reference | None
) -> dict[Channel, GuardedSum] | None:
    work = sum(table.values.size * max(_FEW_BINS, *(features[c].n_bins for c in table.columns), 0) for table in tables)
    if len(tables) < _FEWEST_CORRECTED_TABLES or work > _MOST_CORRECTED_NUMBERS * _FEW_BINS:
        return None
    shares = reference or guessed_shares(features, tables)
    by_channel: dict[Channel, dict[Table, Floats]] = defaultdict(dict)
    for table in tables:
        for channel, values in zip(table.channels, table.values.T, strict=True):
            by_channel[channel][table] = values
    builder, guarded = GuardBuilder(features, shares, dialect), {}
    for channel, cells in by_channel.items():
        if (corrections := corrections_of(cells, features, shares)) is None:
            return None
        guarded[channel] = builder.arrange(corrections)
    return guarded


def _candidates(features: Sequence[Feature], sums: TableSum, room: float) -> Iterator[TableSum]:
    yield sums
    grids, trees = _by_kind(sums)
    starts = [sums]
    whole = [_whole_grid(tree, features) for tree in trees]
    if any(isinstance(table, GridTable) for table in whole):
        starts.append(TableSum(sums.intercept, (*grids, *whole)))
        yield starts[-1]
    for start in starts:
        for cells in _GRID_SIZES:
            yield (fused := _fused(start, cells))
            if _too_large(fused, room):
                break
    shallow = tuple(table for table in trees if table.tree.order <= _GRID_ORDER)
    if shallow and sum(table.cells for table in shallow) <= _MOST_LEAVES_TO_REGRID:
        deep = [table for table in trees if table.tree.order > _GRID_ORDER]
        for cells in _GRID_SIZES[1:]:
            # A budget that some tree cannot meet is just not a choice.
            with suppress(TablewrightError):
                lowered, _ = lower_sum(features, TableSum(sums.intercept, shallow), cells, _GRID_ORDER)
                yield (fused := _fused(TableSum(lowered.intercept, (*grids, *lowered.tables, *deep)), cells))
                if _too_large(fused, room):
                    break


def _too_large(sums: TableSum, room: float) -> bool:
    return sum(table.values.size for table in sums.tables) * _NUMBER_BYTES > room


def _fused(sums: TableSum, cells: int) -> TableSum:
    grids, trees = _by_kind(sums)
    return TableSum(sums.intercept, (*fuse_grids(grids, cells), *trees))


def _whole_grid(table: TreeTable, features: Sequence[Feature]) -> Table:
    """A small tree as one grid over all its features."""
    if not 1 < table.cells <= 2 * log2(_SMALL_TREE_CELLS):
        return table
    axes = axes_of_splits(table.tree, range(table.tree.n_splits), features)
    return grid_of_leaves(table, range(table.cells), axes) if cells_of(axes) <= _SMALL_TREE_CELLS else table


def _pack(grids: Sequence[GridTable], word_bits: int) -> list[list[GridTable]]:
    """A word costs one lookup for each feature of its grids, so each takes the grids that add the fewest."""
    if not word_bits or not grids:
        return [[grid] for grid in grids]
    grids = sorted(grids, key=lambda grid: -len(grid.axes))
    masks = [sum(1 << column for column in grid.columns) for grid in grids]
    bits = [field_bits(grid) for grid in grids]
    waiting, words = list(range(len(grids))), []
    while waiting:
        word: list[GridTable] = []
        used, free = 0, word_bits
        while fitting := [position for position in waiting[:_WORD_CANDIDATES] if bits[position] <= free]:
            chosen = (
                min(fitting, key=lambda p: 3 * (masks[p] & ~used).bit_count() - masks[p].bit_count())
                if word
                else fitting[0]
            )
            waiting.remove(chosen)
            word.append(grids[chosen])
            used, free = used | masks[chosen], free - bits[chosen]
        words.append(word)
    return words
