"""What every analysis returns: a data table and its plots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tablewright.display.text_tables import aligned
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, suggest

if TYPE_CHECKING:
    from tablewright.display.drawing import Plot

_ROWS_PRINTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    table: pa.Table
    _plots: Mapping[str, Callable[[], "Plot"]]

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plots on offer. The first is the default."""
        return tuple(self._plots)

    def plot(self, kind: str | None = None) -> "Plot":
        """A matplotlib figure: keep it with `.savefig(path)`."""
        return self._plots[self._chosen(kind)]()

    def _chosen(self, kind: str | None) -> str:
        if kind is not None and kind not in self.kinds:
            raise TablewrightError(f"This analysis has no plot {kind!r}. {suggest(str(kind), self.kinds)}")
        return kind or self.kinds[0]

    def __repr__(self) -> str:
        lines = aligned(self.table.slice(0, _ROWS_PRINTED).to_pydict(), {})
        rest = len(self.table) - _ROWS_PRINTED
        return "\n".join(lines + [f"... and {rest:,} more rows in .table"] * (rest > 0))


def ranked(columns: Mapping[str, Any], by: Floats) -> pa.Table:
    """A table with its rows in decreasing order of `by`."""
    return pa.table(dict(columns)).take(np.argsort(-by, kind="stable"))


def shares_of(amounts: Floats) -> Floats:
    return amounts / (amounts.sum() or 1.0)


def bars_of(table: pa.Table, title: str, measure: str, *series: str, stacked: bool = True) -> "Plot":
    """A bar chart of some of a table's columns, labelled by its first."""
    from tablewright.display.drawing import bar_chart

    values = {name.replace("_", " "): table[name].to_numpy() for name in series}
    return bar_chart(title, measure, table.column(0).to_pylist(), values, stacked=stacked)
