"""From a trained model to tables."""

from typing import Any

from tablewright.importers import read_ensemble
from tablewright.lower import DEFAULT_MAX_TABLE_CELLS, lower
from tablewright_runtime.model import Model


def compile(source: Any, data: Any = None, max_table_cells: int = DEFAULT_MAX_TABLE_CELLS, **options: Any) -> Model:
    return lower(read_ensemble(source, data, max_table_cells, **options), max_table_cells)
