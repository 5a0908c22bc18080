"""What `evaluate` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.writing import table_writer
from tablewright.review.evaluation.grouping import ALL
from tablewright.review.evaluation.statistics import Estimate
from tablewright_runtime.errors import TablewrightError, require_known, suggest
from tablewright_runtime.files import PathLike, write_atomically

Row: TypeAlias = dict[str, Any]
_COLUMNS = {
    "measures": "group measure value low high",
    "calibration": "group by feature band rows share expected actual chance actual_over_expected low high p_value",
    "calibration_tests": "group by feature chi_squared bands p_value",
    "curve": "others events",
    "classes": "class actual expected actual_over_expected low high gini",
    "drift": "group feature psi low high p_value shift points unknown_share",
    "drift_bands": "group feature band rows share reference_share psi",
    "cutoffs": "cutoff rows approval_rate bad_rate expected_bad_rate bads_declined profit",
    "reasons": "reason rows first at_all",
    "swap_set": "set rows share bad_rate low high",
    "double_lift": "band rows share ratio actual expected baseline",
    "dislocation": "group change rows share mean_change",
    "caps": "group cap share_capped_up share_capped_down total_change",
    "fairness": "group reference_group rows approval_rate adverse_impact_ratio low high mean_prediction "
    "prediction_ratio mean_points actual_over_expected gini",
    "gaps": "group feature gap points share_of_gap",
    "flags": "group measure feature",
}
_TEXTS = {"group", "measure", "by", "feature", "band", "class", "reason", "set", "change", "reference_group"}
_COUNTS = {"rows", "bands"}
_HEADLINES = ("rows", "gini", "ks", "actual_over_expected", "psi", "unknown_share", "approval_rate", "gini_difference")


class Context(msgspec.Struct, frozen=True, kw_only=True):
    """What the figures are of."""

    model: str  # its hash
    kind: str  # binary, classes, rate or amount
    bad_class: Any = None
    has_exposure: bool = False
    by: str | None = None
    by_period: bool = False
    compared_with: dict[str, str] = {}  # by score and features: "reference", "estimated reference" or "all rows"
    baseline: str | None = None  # a model's hash, or a column's name
    cutoff: float | None = None
    cutoff_reason: str | None = None
    cutoff_is_assumed: bool = False
    thresholds: dict[str, float | None] = {}
    cross_validation: str | None = None  # how rows were scored by fits that had not seen them, if they were


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each of the `tables` is an attribute too, such as `.measures`. One that does not apply has no rows."""

    tables: Mapping[str, pa.Table]
    alerts: list[str]
    context: Context

    @classmethod
    def of(cls, rows: Mapping[str, Iterable[Row]], alerts: list[str], context: Context) -> "Evaluation":
        tables = {name: _table(columns.split(), list(rows.get(name, ()))) for name, columns in _COLUMNS.items()}
        return cls(tables, alerts, context)

    def __getattr__(self, name: str) -> pa.Table:
        if name not in _COLUMNS:
            raise AttributeError(f"An evaluation has no table {name!r}. {suggest(name, _COLUMNS)}")
        return self.tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_COLUMNS]

    @cached_property
    def _measures(self) -> dict[str, dict[str, Estimate]]:
        by_group: dict[str, dict[str, Estimate]] = {}
        for group, measure, *figures in zip(*self.measures.to_pydict().values(), strict=True):
            by_group.setdefault(group, {})[measure] = Estimate(*(np.nan if x is None else x for x in figures))
        return by_group

    @cached_property
    def _flags(self) -> list[Row]:
        return self.rows("flags")

    @property
    def groups(self) -> list[str]:
        """ "all", then those of `by`."""
        return list(self._measures)

    def is_flagged(self, measure: str, group: str | None = None, **more: str | None) -> bool:
        """Whether an alert is about this measure, in this group or in any."""
        wanted = {"measure": measure, **({} if group is None else {"group": group}), **more}
        return any(wanted.items() <= flag.items() for flag in self._flags)

    def get(self, measure: str, group: str = ALL) -> Estimate:
        """One measure's `.value`, `.low` and `.high`, which are NaN where it was not measured."""
        require_known("group", group, self._measures)
        return self._measures[group].get(measure, Estimate())

    def rows(self, table: str, **wanted: Any) -> list[Row]:
        """The rows of a table that have these values, such as `group="all"`, with NaN for a figure that is left out."""
        found = self.tables[table]
        for name, value in wanted.items():
            column = pc.field(name)
            found = found.filter(column.is_null() if value is None else column == value)
        return [
            {k: np.nan if v is None and k not in _TEXTS else v for k, v in row.items()} for row in found.to_pylist()
        ]

    def save(self, path: PathLike) -> None:
        """A .json file gets everything, a .csv file the measures, and a folder a CSV file for each table."""
        path = Path(path)
        if path.suffix.lower() == ".json":
            tables = {name: table.to_pylist() for name, table in self.tables.items()}
            whole = msgspec.json.encode({"context": self.context, "alerts": self.alerts, **tables})
            write_atomically(path, msgspec.json.format(whole) + b"\n")
            return
        files = {path: self.measures}
        if path.is_dir() or not path.suffix:
            try:
                path.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise TablewrightError(f"Cannot write to {path}: {error.strerror}. Choose another folder.") from None
            tables_and_alerts = {**self.tables, "alerts": pa.table({"alert": pa.array(self.alerts, pa.string())})}
            files = {path / name: table for name, table in zip(saved_files(), tables_and_alerts.values(), strict=True)}
        elif path.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise TablewrightError(f"Cannot save figures as {path.suffix}. Name a .json or .csv file, or a folder.")
        for file, table in files.items():
            with table_writer(file, table.schema) as write:
                write(table)

    def __repr__(self) -> str:
        lines = [f"Alert: {alert}" for alert in self.alerts] or ["No alerts."]
        shown = [name for name in _HEADLINES if any(not np.isnan(self.get(name, group).value) for group in self.groups)]
        columns = [[self.context.by or "", *self.groups]]
        columns += [[name, *(_text(name, self.get(name, group)) for group in self.groups)] for name in shown]
        padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
        lines += ["", *("  ".join(row).rstrip() for row in zip(*padded, strict=True))]
        if (context := self.context).kind == "binary":
            lines += ["", f"Bad is the class {context.bad_class!r}."]
            if not context.cutoff_is_assumed:
                cutoff = "none approves anyone" if context.cutoff is None else f"{context.cutoff:g}"
                lines[-1] += f" The cut-off, {context.cutoff_reason}: {cutoff}."
        return "\n".join(lines)


def saved_files() -> list[str]:
    """What `save` writes into a folder."""
    return [f"{name}.csv" for name in (*_COLUMNS, "alerts")]


def _table(columns: list[str], rows: list[Row]) -> pa.Table:
    arrays = {}
    for name in columns:
        if name in _TEXTS:
            arrays[name] = pa.array([row.get(name) for row in rows], pa.string())
        else:
            numbers = np.array([row.get(name, np.nan) for row in rows], np.float64)
            arrays[name] = pa.array(numbers, mask=~np.isfinite(numbers)).cast(
                pa.int64() if name in _COUNTS else pa.float64()
            )
    return pa.table(arrays)


def _text(measure: str, estimate: Estimate) -> str:
    if np.isnan(estimate.value):
        return "-"
    if measure in ("rows", "unknown_share", "approval_rate"):
        return f"{estimate.value:,.0f}" if measure == "rows" else f"{estimate.value:.1%}"
    has_interval = measure in ("gini", "actual_over_expected", "gini_difference") and not np.isnan(estimate.low)
    return f"{estimate.value:.3f}" + f" ({estimate.low:.3f} to {estimate.high:.3f})" * has_interval
