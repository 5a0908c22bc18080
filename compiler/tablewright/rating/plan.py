"""A rating plan: a base rate and tables of relativities, with the experience in each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tablewright.data.intake import optional_sample
from tablewright.rating.anchoring import MOST_TABLES, anchored, as_grids, check_size
from tablewright.rating.listing import Listing
from tablewright.rating.spelling import Spelling, spelling_of
from tablewright.review.arguments import model_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Reference, bin_rows, reference_of
from tablewright_runtime.grids import level_shares
from tablewright_runtime.model import Model
from tablewright_runtime.tables import GridTable

_MERGED_CELLS = 4096
REFUSED = "refused"
EXPOSURE, ACTUAL, EXPECTED, RATIO, SHARE = "Exposure", "Actual", "Expected", "Actual / expected", "Share of exposure"


@dataclass(frozen=True)
class Units:
    """Under a log link, tables show relativities that multiply. Otherwise they show values that add up."""

    multiply: bool

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.link == "log")

    @property
    def base(self) -> str:
        return "Base rate" if self.multiply else "Base value"

    @property
    def indicated(self) -> str:
        return "Indicated relativity" if self.multiply else "Indicated value"

    @property
    def selected(self) -> str:
        return self.indicated.replace("Indicated", "Selected")

    def shown(self, raw: Floats) -> Floats:
        return np.exp(raw) if self.multiply else raw + 0.0

    def raw(self, shown: Floats) -> Floats:
        return np.log(shown) if self.multiply else shown


@dataclass(frozen=True, eq=False)
class Plan:
    model: Model
    exact: bool  # for programs: every digit of a cut, and a row for each label
    most_rows: int
    bins: Ints | None  # of the data, [F, N]
    totals: dict[str, Floats]  # each row's exposure, actual and expected, as far as they are known

    @classmethod
    def of(cls, given: Any, data: Any, target: Any, weights: Any, exposure: Any, exact: bool, most_rows: int) -> Self:
        model = model_of(given, "A rating plan")
        if model.sums.n_outputs > 1:
            raise TablewrightError(
                f"Rating tables hold one score, and this model has {model.sums.n_outputs}. "
                "Fit a model for each class, or read this one with tw.report."
            )
        if (sample := optional_sample(model, data, target, weights, exposure)) is None:
            return cls(model, exact, most_rows, None, {})
        totals = {EXPOSURE: sample.amounts} | ({} if target is None else {ACTUAL: sample.weights * sample.y})
        totals[EXPECTED] = sample.amounts * model.evaluate(model.output("prediction"), sample.rows)
        return cls(model, exact, most_rows, bin_rows(model.features, sample.rows), totals)

    @property
    def units(self) -> Units:
        return Units.of(self.model)

    @cached_property
    def spellings(self) -> list[Spelling]:
        return [spelling_of(feature, self.exact) for feature in self.model.features]

    @cached_property
    def shares(self) -> Reference:
        """Where nothing is known of the exposure, the base level is the first."""
        if self.bins is not None:
            return reference_of(self.model.features, self.bins, self.totals[EXPOSURE])
        return self.model.reference or tuple(np.zeros(feature.n_bins) for feature in self.model.features)

    @cached_property
    def anchored(self) -> tuple[Floats, list[GridTable]]:
        return anchored(*as_grids(self.model.features, self.model.sums, _MERGED_CELLS), self.spellings, self.shares)

    @property
    def base(self) -> float:
        return float(self.units.shown(self.anchored[0])[0])

    @cached_property
    def tables(self) -> list[Listing]:
        return self._listed(self.anchored[1])

    def names(self, table: Listing) -> list[str]:
        return [self.model.features[column].name for column in table.source.columns]

    def experience(self, table: Listing) -> dict[str, Floats]:
        """Columns by heading. A ratio with no exposure is NaN."""
        grid = table.grid
        if self.bins is None:
            return (
                {SHARE: level_shares(grid.axes[0], self.shares)} if self.model.reference and not grid.axes[1:] else {}
            )
        cells = grid.locate(self.bins)
        columns = {name: np.bincount(cells, own, grid.cells).astype(np.float64) for name, own in self.totals.items()}
        if ACTUAL in columns:
            unknown = np.full(grid.cells, np.nan)
            columns[RATIO] = np.divide(columns[ACTUAL], columns[EXPECTED], out=unknown, where=columns[EXPECTED] != 0)
        return columns

    def values(self, table: Listing) -> Floats:
        return self.units.shown(table.grid.values[:, 0])

    def selected(self, table: Listing) -> list[float | str]:
        """The values, with a word in place of each that the model refuses to give."""
        refused = refused_rows(self.model, table)
        return [REFUSED if row in refused else value for row, value in enumerate(self.values(table).tolist())]

    def points(self) -> Iterator[tuple[str, str, float | str]]:
        """A scorecard's table, band and points, which add up to its score."""
        intercept, grids = as_grids(self.model.features, self.model.output("points").sums, _MERGED_CELLS)
        yield "Starting points", "", float(intercept[0])
        for table in self._listed(grids):
            title = " x ".join(self.names(table))
            refused = refused_rows(self.model, table)
            for row, points in enumerate(table.grid.values[:, 0].tolist()):
                yield title, table.words(row), REFUSED if row in refused else points

    def _listed(self, grids: Sequence[GridTable]) -> list[Listing]:
        tables = listings_of(grids, self.spellings, self.exact)
        check_size("tables", len(tables), MOST_TABLES)
        check_size("rows", sum(map(len, tables)), self.most_rows)
        return tables


def refused_rows(model: Model, table: Listing) -> set[int]:
    """Every feature of an interaction has a one-way table, and that one refuses for both."""
    column, *others = table.source.columns
    return set() if others or model.record.unknown != "refuse" else set(table.unknown_rows(model.features[column]))


def listings_of(grids: Sequence[GridTable], spellings: Sequence[Spelling], exact: bool = False) -> list[Listing]:
    """A one-way table has a row for each label, so that each can be given a value of its own."""
    return [Listing(grid, spellings, grouped=len(grid.axes) > 1 and not exact) for grid in grids]
