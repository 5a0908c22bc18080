"""From a trained model to tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import getfullargspec
from os import PathLike
from typing import Any, Literal

from tablewright.algebra.derivation import as_model, is_our_estimator
from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS, check_budget, lower_sum
from tablewright.algebra.packing import cell_weight, fits
from tablewright.algebra.unknown_inputs import as_asked
from tablewright.algebra.valid_ranges import Range
from tablewright.data.binning import with_whole_numbers
from tablewright.importers import read_model
from tablewright.importers.reading import is_own_file
from tablewright.importers.source import Label
from tablewright.rating.filing import within_max_cells
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.links import Link
from tablewright_runtime.model import Model
from tablewright_runtime.record import UnknownRule
from tablewright_runtime.tables import GridTable, Table, TableSum


def compile(
    source: Any,
    data: Any = None,
    max_table_cells: int = DEFAULT_MAX_TABLE_CELLS,
    *,
    link: Link | None = None,
    trained_with: Literal["offset", "weight", "none"] | None = None,
    labels: Mapping[str, Sequence[Label]] | None = None,
    missing: float | None = None,
    rounds: Literal["best", "all"] | None = None,
    monotone_constraints: Any = None,
    interaction_constraints: Any = None,
    allowed_interactions: Any = None,
    unknown: UnknownRule | None = None,
    valid_ranges: Mapping[str, Range] | None = None,
) -> Model:
    """The same function as `source`, as tables. The import is checked against its library if that is installed.

    Args:
        source: A fitted model of XGBoost, LightGBM, CatBoost, scikit-learn, treelite, glum, statsmodels, InterpretML,
            optbinning or Tablewright, or a saved one.
        data: Rows of features. They give the reference, and the names and labels that the source does not keep.
        max_table_cells: The most cells in a table of two or more features.
        link: The link of a custom or unknown objective.
        trained_with: How exposure entered training: its logarithm as an "offset", the "weight" of a rate, or "none".
        labels: The labels of category features, in the order of their codes, where the source lost them.
        missing: The value that an XGBoost model was trained to read as missing, which its file does not keep.
        rounds: Whether an XGBoost model stops at its "best" round or uses "all". By default, as its own predict does.
        monotone_constraints: `{feature: 1 or -1}`, to check on the trees and then record.
        interaction_constraints: Disjoint groups of features that never mix, likewise.
        allowed_interactions: Sets of features outside which nothing interacts, likewise.
        unknown: "average", "worst" or "refuse", for inputs that `data` lacks. By default they score as in the source.
        valid_ranges: The least and greatest valid number of some features. With `unknown`, others get those of `data`.
    """
    arguments = locals()
    options = {name: arguments[name] for name in option_names() if arguments[name] is not None}
    if not is_own(source):
        model, rows = read_model(source, data, max_table_cells, **options)
        model = with_unknowns(_within_budget(model, max_table_cells), rows, unknown, valid_ranges)
        return model if rows is None or model.record.profile else model.profiled(rows, None)
    model = as_model(source)
    if options:
        raise TablewrightError(f"{next(iter(options))}= is for the models of other libraries. Leave it out.")
    check_budget(max_table_cells)
    changed = _within_budget(model if data is None else model.with_reference(data), max_table_cells)
    changed = with_unknowns(changed, None if data is None else model.encode(data), unknown, valid_ranges)
    if model.card is not None and changed is not model:
        raise TablewrightError(
            "This is a scorecard, and new data or a smaller budget would drop its points and reasons. "
            "Compile the model that it was made from, then make the card again with tw.scorecard."
        )
    return changed


def option_names() -> list[str]:
    """The options of importers. The signature of `compile` is the one list of them."""
    return [name for name in getfullargspec(compile).kwonlyargs if name not in ("unknown", "valid_ranges")]


def with_unknowns(model: Model, rows: Floats | None, unknown: Any = None, valid_ranges: Any = None) -> Model:
    """The last step of `compile`, which leaves the reference as it is. The rows are encoded."""
    if model.card is not None and (unknown is not None or valid_ranges):
        raise TablewrightError("This is a scorecard. Give unknown= and valid_ranges= to tw.scorecard instead.")
    if rows is not None and model.card is None and not model.record.trained:
        model = replace(model, features=with_whole_numbers(model.features, rows))
    return within_max_cells(model, as_asked(model, unknown, valid_ranges, rows))


def is_own(source: Any) -> bool:
    """Whether it is one of the things that `as_model` takes, rather than a model of another library."""
    if isinstance(source, str | PathLike):
        return is_own_file(source)
    return isinstance(getattr(source, "model_", source), Model) or is_our_estimator(source)


def _within_budget(model: Model, budget: int) -> Model:
    def is_over(table: Table) -> bool:
        if isinstance(table, GridTable):
            return not fits(table.axes, table.channels, budget)
        return table.cells * cell_weight(table.columns, table.channels) > budget

    if not any(map(is_over, model.sums.tables)):
        return model
    tables = tuple(
        as_tree(table) if isinstance(table, GridTable) and is_over(table) else table for table in model.sums.tables
    )
    sums, lowering = lower_sum(model.features, TableSum(model.sums.intercept, tables), budget)
    return replace(model, sums=sums, record=model.record.replace(lowering=lowering, max_table_cells=int(budget)))
