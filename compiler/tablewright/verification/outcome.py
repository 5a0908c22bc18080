"""What a verification found, for people and as a JSON record."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.files import PathLike, write_atomically

_SHOWN_INPUTS = 40
_EXHAUSTED = re.compile(
    r"out of (\w+ )?memory|memory (limit|exhausted)|(cannot|could not|failed to) allocate|bad_alloc|OutOfMemoryError"
    r"|no space left|disk is full|file (too large|size limit)|quota exceeded|killed"
    r"|max expression depth|stack depth limit",
    re.IGNORECASE,
)


class NotRun(TablewrightError):
    """This machine lacks what it takes to run the artifact, such as a C compiler or a database."""


def engine_error(summary: str, complaint: str) -> TablewrightError:
    """An engine that runs out of room, by its `complaint`, has found nothing wrong with the artifact."""
    if _EXHAUSTED.search(complaint):
        return NotRun(f"{summary.rstrip('.')}. Verify it where the engine has more room, or simplify the model.")
    return TablewrightError(summary)


@dataclass(frozen=True)
class WorstRow:
    """The largest disagreement over all rows and outputs."""

    source: Literal["data", "generated"]
    index: int  # among the rows of that source, from 0
    inputs: dict[str, float | str | None]
    column: str  # the entry of an output, such as contribution_age
    expected: float | str | None  # by the model
    actual: float | str | None  # by the artifact
    error: float  # |actual - expected| / (1 + |expected|); infinite for a NULL, a NaN or another text

    def __str__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in self.inputs.items()]
        rest = f", and {len(shown) - _SHOWN_INPUTS} more" if len(shown) > _SHOWN_INPUTS else ""
        return (
            f"Worst row: {self.source} row {self.index}, where {self.column} is {self.actual!r} "
            f"and the model gives {self.expected!r}.\n  {', '.join(shown[:_SHOWN_INPUTS])}{rest}"
        )


class Coverage(NamedTuple):
    """How much of the model the generated rows exercise. Cells that no row can reach are not counted."""

    cells_reached: int = 0
    cells: int = 0
    borders_reached: int = 0  # a border is one side of a cut that bounds a cell or a leaf
    borders: int = 0

    def __str__(self) -> str:
        return (
            f"{self.cells_reached:,} of {self.cells:,} cells and {self.borders_reached:,} of {self.borders:,} borders"
        )


@dataclass(frozen=True, repr=False)
class Verification:
    """The result of `verify`. It is true only if it passed."""

    status: Literal["passed", "failed", "not run"]
    artifact: str
    target: str  # c, onnx or sql
    outputs: tuple[str, ...]
    options: dict[str, Any]
    model_hash: str
    file_hashes: dict[str, str]  # SHA-256 by file name
    versions: dict[str, str]
    checked_at: str
    problem: str | None = None  # why the artifact gave no results to compare, or fails whatever they are
    data_rows: int = 0
    generated_rows: int = 0
    disagreeing_rows: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    worst_row: WorstRow | None = None
    problem_may_quote_data: bool = False

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def max_error(self) -> float | None:
        return self.worst_row.error if self.worst_row else None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Verification of {self.artifact}: {self.status}>"

    def __str__(self) -> str:
        if self.status == "not run":
            return f"{self.artifact} was not run. {self.problem}"
        if self.problem:
            return f"{self.artifact} FAILED. {self.problem}" + (f"\n{self.worst_row}" if self.disagreeing_rows else "")
        rows = f"{self.generated_rows:,} generated rows"
        if self.data_rows:
            rows = f"{self.data_rows:,} data rows and {rows}"
        if self.passed:
            return (
                f"{self.artifact} passed: it agrees with the model on {rows} (largest error {self.max_error:.1e}, "
                f"bound {AGREEMENT:.0e}), reaching {self.coverage}."
            )
        return (
            f"{self.artifact} FAILED: it disagrees with the model on {self.disagreeing_rows:,} of {rows} "
            f"(largest error {self.max_error:.1e}, bound {AGREEMENT:.0e}).\n{self.worst_row}"
        )

    def record(self, include_data: bool = False) -> dict[str, Any]:
        """Plain values for JSON. They hold nothing from the user's rows, unless `include_data`."""
        record: dict[str, Any] = asdict(self) | {
            "passed": self.passed,
            "tolerance": AGREEMENT,
            "max_error": self.max_error,
        }
        record["coverage"] = self.coverage._asdict()
        if record.pop("problem_may_quote_data") and not include_data:
            record["problem"] = "The artifact stopped with an error on the data."
        if self.worst_row and self.worst_row.source == "data" and not include_data:
            record["worst_row"] |= dict.fromkeys(("inputs", "expected", "actual"))
        return {key: _plain(value) for key, value in record.items()}

    def to_json(self, include_data: bool = False) -> str:
        return msgspec.json.format(msgspec.json.encode(self.record(include_data))).decode() + "\n"

    def save(self, path: PathLike, include_data: bool = False) -> None:
        write_atomically(path, self.to_json(include_data))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become text."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(value)
    return repr(value) if isinstance(value, float) and value - value != 0 else value
