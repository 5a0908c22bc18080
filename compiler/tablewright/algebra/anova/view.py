"""Terms of the view, derived on demand, and importance from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from tablewright.algebra.anova.bands import Bands, Margin, bin_distances, fitted_into
from tablewright.algebra.anova.grid_parts import GridPart, parts_of
from tablewright.algebra.anova.leaf_products import LeafProducts
from tablewright.algebra.derivation import as_model
from tablewright.display.analysis import Analysis, bars_of, ranked, shares_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import bin_rows, reference_of
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, GridTable, TreeTable, value_channels

DEFAULT_MAX_CELLS = 2**18
_MOST_FEATURES_IN_A_TERM = 8


@dataclass(frozen=True, eq=False)
class Term:
    """The part of the raw score that needs all of `features`. Along each axis its mean over the reference is 0."""

    features: tuple[str, ...]  # in model order
    axes: tuple[Axis, ...]  # each level is a run of neighbouring bins
    shares: tuple[Floats, ...]  # of the reference, in each level of each axis
    values: Floats  # [*levels, outputs]
    exact: bool  # False if levels were merged to fit `max_cells`: each cell is then the mean of those it covers

    @cached_property
    def variance(self) -> float:
        """Over the reference, summed over the outputs."""
        squares = np.square(self.values).sum(axis=-1)
        for shares in reversed(self.shares):
            squares = squares @ shares
        return float(squares)

    @property
    def table(self) -> GridTable:
        n_outputs = self.values.shape[-1]
        return GridTable(self.axes, value_channels(n_outputs), self.values.reshape(-1, n_outputs))


class AnovaView:
    """`raw = intercept + the sum of all terms`, whatever tables the model is stored in. `anova` makes one."""

    def __init__(self, model: Model, margins: list[Margin]) -> None:
        self.model, self._margins = model, margins
        self.reference = tuple(margin.shares for margin in margins)
        tables = model.sums.tables
        self._parts = [part for table in tables if isinstance(table, GridTable) for part in parts_of(table, margins)]
        self._parts_with: list[list[GridPart]] = [[] for _ in margins]
        for part in self._parts:
            for column in part.levels:
                self._parts_with[column].append(part)
        trees = [table for table in tables if isinstance(table, TreeTable)]
        self._leaves = LeafProducts(trees, margins, model.sums.n_outputs)
        self._variances: dict[tuple[int, ...], float] = {}

    @cached_property
    def intercept(self) -> Floats:
        """[outputs]: the mean raw score, with each feature drawn independently from the reference."""
        total = self.model.sums.intercept + self._leaves.mean_given(self._leaves.select(()), {})
        for part in self._parts:
            total[part.outputs] += part.mean_given({}, self._margins)
        return total

    def feature_sets(self, order: int) -> list[tuple[str, ...]]:
        """The sets of `order` features whose term may be other than zero. At order 1, every feature."""
        return [self._names(columns) for columns in self._column_sets(order)]

    def term(self, *features: str, max_cells: int = DEFAULT_MAX_CELLS) -> Term:
        """A main effect or an interaction. One that needs more than `max_cells` is averaged over wider bands."""
        columns = tuple(sorted({self.model.position(name) for name in features}))
        _check_order(len(columns))
        return self._term(columns, max_cells)

    def terms(self, max_order: int = 2, max_cells: int = DEFAULT_MAX_CELLS) -> Iterator[Term]:
        """Every term of up to `max_order` features, lowest order first, made one at a time."""
        return (self._term(columns, max_cells) for columns in self._sets_up_to(max_order))

    def term_importance(self, max_order: int = 2) -> Analysis:
        """The terms, ranked by variance. Shares are of the variance of the terms up to `max_order`."""
        sets = self._sets_up_to(max_order)
        variances = np.array([self._variance(columns) for columns in sets])
        names = [self._names(columns) for columns in sets]
        columns = {
            "term": [" x ".join(term_names) for term_names in names],
            "features": names,
            "order": [len(term_names) for term_names in names],
            "variance": variances,
            "share": shares_of(variances),
        }
        table = ranked(columns, variances)
        return Analysis(table, {"bars": partial(bars_of, table, "ANOVA terms", "Variance of the term", "variance")})

    def importance(self, max_order: int = 2) -> Analysis:
        """The features, ranked by the variance of their main effect plus an equal share of each interaction's."""
        main, interaction = np.zeros((2, len(self._margins)))
        for term in self._sets_up_to(max_order):
            (main if len(term) == 1 else interaction)[list(term)] += self._variance(term) / len(term)
        total = main + interaction
        columns = {"feature": self.model.feature_names, "main": main, "interaction": interaction}
        table = ranked(columns | {"importance": total, "share": shares_of(total)}, total)
        plot = partial(bars_of, table, "ANOVA importance", "Variance of the raw score", "main", "interaction")
        return Analysis(table, {"bars": plot})

    def _names(self, columns: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(self.model.features[column].name for column in columns)

    def _sets_up_to(self, max_order: int) -> list[tuple[int, ...]]:
        _check_order(max_order)
        return [columns for order in range(1, max_order + 1) for columns in self._column_sets(order)]

    def _column_sets(self, order: int) -> list[tuple[int, ...]]:
        _check_order(order)
        if order == 1:
            return [(column,) for column in range(len(self._margins))]
        in_grids = {columns for part in self._parts for columns in combinations(part.levels, order)}
        return sorted(in_grids | self._leaves.column_sets(order))

    def _variance(self, columns: tuple[int, ...]) -> float:
        if columns not in self._variances:
            self._variances[columns] = self._term(columns, DEFAULT_MAX_CELLS).variance
        return self._variances[columns]

    def _term(self, columns: tuple[int, ...], max_cells: int) -> Term:
        # Whatever lacks one of the columns is constant along that axis, and centring would remove it.
        candidates = min((self._parts_with[column] for column in columns), key=len)
        parts = [part for part in candidates if all(column in part.levels for column in columns)]
        leaves = self._leaves.select(columns)
        finest = []
        for axis, column in enumerate(columns):
            starts_a_band = np.arange(len(self.reference[column])) == 0
            self._leaves.mark_changes(leaves, axis, column, starts_a_band)
            for part in parts:
                part.mark_changes(column, starts_a_band)
            finest.append(Bands(self._margins[column], np.flatnonzero(starts_a_band).astype(np.int32)))
        kept = dict(zip(columns, fitted_into(max_cells, finest), strict=True))
        values = self._leaves.mean_given(leaves, kept)
        for part in parts:
            values[..., part.outputs] += part.mean_given(kept, self._margins)
        for axis, bands in enumerate(kept.values()):
            values -= np.expand_dims(np.moveaxis(values, axis, -1) @ bands.shares, axis)
        axes = tuple(Axis(column, bands.levels) for column, bands in kept.items())
        exact = prod(values.shape[:-1]) == prod(len(bands.starts) for bands in finest)
        return Term(self._names(columns), axes, tuple(bands.shares for bands in kept.values()), values, exact)


def anova(model: Any, data: Any = None) -> AnovaView:
    """The functional ANOVA view of a model.

    A slope counts at one point in each bin: the mean of `data` there, or without data the middle of the bin.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        data: Rows to centre against. By default, the model's reference.
    """
    model = as_model(model)
    rows = None if data is None else model.encode(data)
    if rows is not None and not len(rows):
        raise TablewrightError("The data has no rows. Pass the rows to centre the terms against.")
    reference = model.reference if rows is None else reference_of(model.features, bin_rows(model.features, rows))
    if reference is None:
        raise TablewrightError("This model has no reference to centre its terms against. Pass data=.")
    margins = [
        Margin(feature, shares, bin_distances(feature, None if rows is None else rows[:, column]))
        for column, (feature, shares) in enumerate(zip(model.features, reference, strict=True))
    ]
    return AnovaView(model, margins)


def _check_order(order: object) -> None:
    if not isinstance(order, Integral) or not 1 <= int(order) <= _MOST_FEATURES_IN_A_TERM:
        raise TablewrightError(f"A term cannot have {order!r} features. Use 1 to {_MOST_FEATURES_IN_A_TERM}.")
