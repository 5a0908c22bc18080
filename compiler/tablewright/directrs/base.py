"""The model that DirectRS refines: its trees, its loss, and the fold of a correction into its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tablewright.algebra.derivation import as_model
from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS, lower, lower_sum
from tablewright.algebra.moving import added
from tablewright.algebra.rebinning import drop_unused_cuts
from tablewright.data.objectives import LINKS, Objective, recorded_objective
from tablewright.importers import has_only_trees, read_ensemble
from tablewright.importers.compiling import compile, is_own
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.tables import GridTable, Table, TableSum, TreeTable, by_channel, with_part

_ALPHA, _LEAST_ALPHA, _MANY_CELLS = 100.0, 0.1, 2000


@dataclass(frozen=True, eq=False)
class Base:
    grown: Ensemble  # the trees as they were grown, which give the geometry
    ensemble: Ensemble  # trees that add up to the base, whose leaves are refitted
    budget: int
    fitted: Model | None = None  # the base as tables, unless it is another library's trees
    of_cells: bool = False  # the ensemble is those tables, with a leaf for each cell

    @classmethod
    def of(cls, source: Any, data: Any, max_table_cells: int | None, options: dict[str, Any]) -> Self:
        is_ours = is_own(source)
        budget = DEFAULT_MAX_TABLE_CELLS if max_table_cells is None else max_table_cells
        if not is_ours and has_only_trees(source):
            ensemble = read_ensemble(source, data, budget, **options)
            return cls(ensemble, ensemble, budget)
        model = as_model(source) if is_ours else compile(source, data, max_table_cells=budget, **options)
        if is_ours:
            budget = model.record.max_table_cells or budget
            if stated := [*options, *["max_table_cells"] * (max_table_cells not in (None, budget))]:
                raise TablewrightError(f"DirectRS takes {stated[0]}= for imported models only. Ours keep their own.")
        # Under rules no tree is grown, and an offset model has none among the estimator's.
        grown = None if model.record.filed or model.record.parents else getattr(source, "ensemble_", None)
        if grown and model.record.lowering:
            return cls(grown, grown, budget, model)
        # The native engine distils its forest into a few grids. Refitting the forest's leaves would undo that.
        members = tuple(Member(tree) for table in model.sums.tables if (tree := _values_as_tree(table)))
        tables = Ensemble(model.features, model.sums.intercept, members, model.link, model.record, model.reference)
        return cls(grown or tables, tables, budget, model, of_cells=True)

    @property
    def usual_alpha(self) -> float:
        """The fewer the cells, the less noise their slopes can fit, and the more of the signal they have left over."""
        share = min(self.ensemble.sums.cells / _MANY_CELLS, 1.0) if self.of_cells else 1.0
        return max(_ALPHA * share**2, _LEAST_ALPHA)

    def slope_terms(self, rows: Floats) -> Floats:
        """What the slopes that the base has already add to each encoded row."""
        if self.fitted is None or not self.fitted.sums.slopes:
            return np.zeros(len(rows))
        scores = (Scorer(self.fitted.features, sums)(rows)[:, 0] for sums in (self.ensemble.sums, self.fitted.sums))
        return np.asarray(np.diff([*scores], axis=0)[0])

    @cached_property
    def model(self) -> Model:
        return self.fitted or lower(self.ensemble, self.budget)

    @cached_property
    def outline(self) -> Model:
        """The base without its tables."""
        ensemble = self.ensemble
        record = self.fitted.record if self.fitted else ensemble.record
        return Model(ensemble.features, TableSum(ensemble.intercept, ()), ensemble.link, record, ensemble.reference)

    def objective(self, stated: str | None) -> Objective:
        """The loss that the base was trained on, since refitting to another changes what the model means."""
        record, link, n_outputs = self.outline.record, self.ensemble.link, len(self.ensemble.intercept)
        name = stated or recorded_objective(self.outline)
        gives_log_odds = record.objective == "binary:logitraw" and name == "logistic"
        if record.classes and link == "identity" and not gives_log_odds:
            raise TablewrightError(
                "This classifier averages probabilities, which a correction could push outside 0 to 1. "
                "Use DirectRS on a boosted classifier, or compile this one as it is."
            )
        if (n_outputs > 1) != (link == "softmax") or link not in LINKS.values():
            raise TablewrightError(
                f"DirectRS has no loss for {n_outputs} score(s) with the {link} link. Compile this model as it is."
            )
        suitable = listed(name for name in LINKS if LINKS[name] == link)
        if name is None and record.filed:  # rating tables name no loss, so they take that of a refit
            return Objective.of(self.outline)
        if name is None:
            raise TablewrightError(
                f"DirectRS has no loss for the objective {record.objective!r}. Compile this model as it is, or "
                f"refit it to another loss with objective=, out of {suitable}."
            )
        if LINKS.get(name) != link and not gives_log_odds:
            raise TablewrightError(f"The objective {name!r} does not suit the base's {link} link. Use {suitable}.")
        return Objective(name, record.tweedie_power or Objective.tweedie_power)

    def plus(self, corrections: Sequence[TreeTable], features: tuple[Feature, ...]) -> Model:
        """The base with corrections on some of its trees, lowered under the same budget."""
        condensed = self.fitted if self.of_cells else None
        if condensed and all({c.column for c in t.channels} <= {-1, *t.columns} for t in corrections):
            return replace(condensed, features=features, sums=self._in_cells(condensed.sums, corrections))
        sums, record = (condensed or self.ensemble).sums, self.outline.record
        # A correction joins its own tree where that is still a table, so that the tree is walked once.
        tables: list[Table] = list(sums.tables)
        place_of = {_shape(table): place for place, table in enumerate(tables) if isinstance(table, TreeTable)}
        for correction in corrections:
            place = place_of.get(_shape(correction))
            if place is None:
                tables.append(correction)
            else:
                tables[place] = added(correction, by_channel(tables[place]))
        orders = [
            len(table.axes) for table in (self.fitted or self.outline).sums.tables if isinstance(table, GridTable)
        ]
        grid_order = max(2, record.max_interaction_order or 0, *orders)
        lowered, lowering = lower_sum(features, TableSum(sums.intercept, tuple(tables)), self.budget, grid_order)
        record = record if condensed else record.replace(lowering=lowering)
        model = replace(self.outline, features=features, sums=lowered, record=record)
        return drop_unused_cuts(model) if self.fitted else model

    def _in_cells(self, sums: TableSum, corrections: Sequence[TreeTable]) -> TableSum:
        """Each table keeps its shape, and its cells gain channels."""
        by_tree = {correction.tree: correction for correction in corrections}
        with_values = (table for table in sums.tables if any(channel.part == "value" for channel in table.channels))
        changed = {}
        for table, member in zip(with_values, self.ensemble.members, strict=True):
            if correction := by_tree.get(member.table.tree):
                changed[table] = added(table, by_channel(correction))
        return TableSum(sums.intercept, tuple(changed.get(table, table) for table in sums.tables))


def _values_as_tree(table: Table) -> TreeTable | None:
    values = with_part(table, constant=True)
    return as_tree(values) if isinstance(values, GridTable) else values


def _shape(table: TreeTable) -> tuple[object, ...]:
    tree = table.tree
    outputs = frozenset(channel.output for channel in table.channels)
    return outputs, *(part.tobytes() for part in (tree.column, tree.left, tree.right, tree.edge_start, tree.edges))
