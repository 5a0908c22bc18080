"""The model that DirectRS refines: its trees, its loss, and the fold of a correction into its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS, lower, lower_sum
from tablewright.algebra.rebinning import drop_unused_cuts
from tablewright.data.objectives import LINKS, Objective, recorded_objective
from tablewright.importers import is_own_file, read_ensemble
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, TableSum, TreeTable


@dataclass(frozen=True, eq=False)
class Base:
    grown: Ensemble  # the trees as they were grown, which give the geometry
    ensemble: Ensemble  # trees that add up to the base, whose leaves are refitted
    budget: int
    fitted: Model | None = None  # an estimator's own model

    @classmethod
    def of(cls, source: Any, data: Any, max_table_cells: int | None, options: dict[str, Any]) -> Self:
        if isinstance(source, Model) or (isinstance(source, str | PathLike) and is_own_file(source)):
            raise TablewrightError(
                "A compiled model no longer has its trees, which DirectRS needs. Pass the fitted estimator, "
                "or the model that you compiled."
            )
        if not any(kind.__module__.startswith("tablewright.train") for kind in type(source).__mro__):
            budget = DEFAULT_MAX_TABLE_CELLS if max_table_cells is None else max_table_cells
            ensemble = read_ensemble(source, data, budget, **options)
            return cls(ensemble, ensemble, budget)
        if not hasattr(source, "model_"):
            raise TablewrightError(f"This {type(source).__name__} is not fitted. Call fit first.")
        model, grown = source.model_, source.ensemble_
        own_budget = model.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS
        if stated := [*options, *["max_table_cells"] * (max_table_cells not in (None, own_budget))]:
            raise TablewrightError(f"DirectRS takes {stated[0]}= for imported models only. Set it on the estimator.")
        if model.record.lowering:
            return cls(grown, grown, own_budget, model)
        # The native engine condenses its forest into a few grids. Refitting the forest's leaves would undo that.
        members = tuple(
            Member(as_tree(table) if isinstance(table, GridTable) else table) for table in model.sums.tables
        )
        condensed = Ensemble(model.features, model.sums.intercept, members, model.link, model.record, model.reference)
        return cls(grown, condensed, own_budget, model)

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
        condensed = self.fitted if self.ensemble is not self.grown else None
        sums, record = (condensed or self.ensemble).sums, self.outline.record
        # A correction joins its own tree where that is still a table, so that the tree is walked once.
        tables = list(sums.tables)
        place_of = {_shape(table): place for place, table in enumerate(tables) if isinstance(table, TreeTable)}
        for correction in corrections:
            place = place_of.get(_shape(correction))
            if place is None:
                tables.append(correction)
            else:
                tables[place] = _added(correction, tables[place].channels, tables[place].values)
        orders = [
            len(table.axes) for table in (self.fitted or self.outline).sums.tables if isinstance(table, GridTable)
        ]
        grid_order = max(2, record.max_interaction_order or 0, *orders)
        lowered, lowering = lower_sum(features, TableSum(sums.intercept, tuple(tables)), self.budget, grid_order)
        record = record if condensed else record.replace(lowering=lowering)
        model = replace(self.outline, features=features, sums=lowered, record=record)
        return drop_unused_cuts(model) if self.fitted else model


def _shape(table: TreeTable) -> tuple[object, ...]:
    tree = table.tree
    outputs = frozenset(channel.output for channel in table.channels)
    return outputs, *(part.tobytes() for part in (tree.column, tree.left, tree.right, tree.edge_start, tree.edges))


def _added(table: TreeTable, channels: Sequence[Channel], values: Floats) -> TreeTable:
    """The two have the same tree, and the table has every one of these channels."""
    total = table.values.copy()
    total[:, [table.channels.index(channel) for channel in channels]] += values
    return replace(table, values=total)
