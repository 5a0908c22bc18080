"""A model's tables as text."""

from typing import TYPE_CHECKING

from tablewright_runtime.record import Lowering

if TYPE_CHECKING:
    from tablewright_runtime.model import Model

_LARGEST_SHOWN = 10


def summarise(model: "Model") -> str:
    lines = [
        f"{model.record.source}, {model.record.objective}: {len(model.features):,} features, "
        f"{len(model.tables):,} tables, {model.sums.cells:,} cells, {model.link} link"
    ]
    if model.record.approximation:
        lines.append(f"This is an approximation of model {model.record.parent}.")
    if model.record.lowering:
        lines += _budget_lines(model.record.lowering)
    cells_by_kind: dict[str, list[int]] = {}
    for table in sorted(model.tables, key=lambda table: (table.kind, len(table.features))):
        kind = "trees" if table.kind == "tree" else f"{len(table.features)}-way grids"
        cells_by_kind.setdefault(kind, []).append(table.cells)
    lines += ["", f"{'kind':<14}{'tables':>8}{'cells':>12}{'largest':>10}"]
    lines += [f"{kind:<14}{len(cells):>8,}{sum(cells):>12,}{max(cells):>10,}" for kind, cells in cells_by_kind.items()]
    largest = sorted(model.tables, key=lambda table: -table.cells)[:_LARGEST_SHOWN]
    lines += ["", "Largest tables:" if len(model.tables) > len(largest) else "Tables:"]
    for table in largest:
        names = " x ".join(table.features) if len(table.features) <= 4 else f"{len(table.features)} features"
        lines.append(f"{table.cells:>9,}  {table.kind}  {names}")
    return "\n".join(lines)


def _budget_lines(lowering: Lowering) -> list[str]:
    kept = lowering.trees - lowering.trees_in_grids
    effects = {
        "feature sets spread over several grids": lowering.groups_split,
        "trees kept out of grids": lowering.trees_over_budget,
        "trees cut into several tables": lowering.trees_split,
    }
    happened = "; ".join(f"{count:,} {effect}" for effect, count in effects.items() if count)
    return [
        f"Of {lowering.trees:,} trees, {lowering.trees_in_grids:,} became grids and {kept:,} stayed trees.",
        f"Budget of {lowering.max_table_cells:,} cells per table: {happened or 'everything fitted'}.",
    ]
