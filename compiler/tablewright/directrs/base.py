"""The model that DirectRS refines: its trees, its loss, and the fold of a correction into its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec

from tablewright.ensemble import Ensemble
from tablewright.importers import read_ensemble
from tablewright.lower import DEFAULT_MAX_TABLE_CELLS, lower, lower_sum
from tablewright.lower.rebinning import drop_unused_cuts, rebin
from tablewright.objectives import LINKS, Objective
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, TableSum, TreeTable

_NAMES_IN_SOURCES = {
    "squared_error": "reg:squarederror reg:linear regression RMSE friedman_mse",
    "logistic": "binary:logistic binary:logitraw reg:logistic binary cross_entropy Logloss CrossEntropy",
    "softmax": "multi:softprob multi:softmax multiclass MultiClass",
    "poisson": "count:poisson Poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie Tweedie",
}
SOURCE_OBJECTIVES = {name: ours for ours, names in _NAMES_IN_SOURCES.items() for name in [ours, *names.split()]}


@dataclass(frozen=True, eq=False)
class Base:
    ensemble: Ensemble
    budget: int
    fitted: Model | None = None  # an estimator's own model, which need not be the plain sum of its trees

    @classmethod
    def of(cls, source: Any, data: Any, max_table_cells: int | None, options: dict[str, Any]) -> Self:
        if isinstance(source, Model):
            raise TablewrightError(
                "A compiled model no longer has its trees, which DirectRS needs. Pass the fitted estimator, "
                "or the model that you compiled."
            )
        if not any(kind.__module__.startswith("tablewright.train") for kind in type(source).__mro__):
            budget = DEFAULT_MAX_TABLE_CELLS if max_table_cells is None else max_table_cells
            return cls(read_ensemble(source, data, budget, **options), budget)
        if not hasattr(source, "model_"):
            raise TablewrightError(f"This {type(source).__name__} is not fitted. Call fit first.")
        own_budget = source.model_.record.lowering.max_table_cells
        if stated := [*options, *["max_table_cells"] * (max_table_cells not in (None, own_budget))]:
            raise TablewrightError(f"DirectRS takes {stated[0]}= for imported models only. Set it on the estimator.")
        return cls(source.ensemble_, own_budget, source.model_)

    @cached_property
    def model(self) -> Model:
        return self.fitted or lower(self.ensemble, self.budget)

    @cached_property
    def outline(self) -> Model:
        """The base without its tables."""
        ensemble = self.ensemble
        record = self.fitted.record if self.fitted else ensemble.record
        return Model(ensemble.features, TableSum(ensemble.intercept, ()), ensemble.link, record, ensemble.reference)

    def objective(self) -> Objective:
        """The loss that the base was trained on. Refitting to any other would change what the model means."""
        record, link, n_outputs = self.outline.record, self.ensemble.link, len(self.ensemble.intercept)
        name = SOURCE_OBJECTIVES.get(record.objective)
        if record.objective in ("custom", "log_loss") and link in LINKS.values():
            name = Objective.of(self.outline).name
        if record.classes and link == "identity" and name != "logistic":
            raise TablewrightError(
                "This classifier averages probabilities, which a correction could push outside 0 to 1. "
                "Use DirectRS on a boosted classifier, or compile this one as it is."
            )
        if name is None or (link != LINKS[name] and name != "logistic") or (n_outputs > 1) != (name == "softmax"):
            raise TablewrightError(
                f"DirectRS has no loss for the objective {record.objective!r} with the {link} link and {n_outputs} "
                "output(s). It takes squared error, log loss, Poisson, gamma and Tweedie: compile this model as it is."
            )
        return Objective(name, float(record.settings.get("tweedie_power") or Objective.tweedie_power))

    def plus(self, corrections: Sequence[TreeTable], features: tuple[Feature, ...]) -> Model:
        """The base with corrections on some of its trees, lowered under the same budget."""
        sums = rebin(self.fitted.sums, self.fitted.features, features) if self.fitted else self.ensemble.sums
        # A correction joins its own tree where that is still a table, so that the tree is walked once.
        tables = list(sums.tables)
        place_of = {_shape(table): place for place, table in enumerate(tables) if isinstance(table, TreeTable)}
        for correction in corrections:
            place = place_of.get(_shape(correction))
            if place is None:
                tables.append(correction)
            else:
                tables[place] = _added(correction, tables[place].channels, tables[place].values)
        lowered, lowering = lower_sum(features, TableSum(sums.intercept, tuple(tables)), self.budget)
        record = msgspec.structs.replace(self.outline.record, lowering=lowering)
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
