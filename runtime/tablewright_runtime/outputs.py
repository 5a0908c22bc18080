"""An output of a model, in the terms that every target implements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.contributions import DeepTrees
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import with_exact_sums
from tablewright_runtime.links import Link
from tablewright_runtime.tables import TableSum, TreeTable

DEFAULT_OUTPUTS = ("prediction",)


@dataclass(frozen=True)
class Ranking:
    """Top-k, for an output that is text.

    Its sum has 2R outputs: R scores, then for each of them a whole number that indexes `texts`. The result
    is the texts of the `count` largest positive scores, the earlier one first on a tie, padded with NULL.
    """

    count: int
    texts: tuple[str, ...]

    def top_texts(self, sums: Floats) -> NDArray[np.object_]:
        """Sums [N, 2R] to texts or None, [N, count]."""
        return np.array([*self.texts, None], dtype=object).take(self.top_numbers(sums))

    def top_numbers(self, sums: Floats) -> NDArray[np.intp]:
        """Their positions in `texts`, or -1."""
        scores, numbers = np.split(sums, 2, axis=1)
        best = np.argsort(-scores, axis=1, kind="stable")[:, : self.count]
        chosen = np.full((len(sums), self.count), -1)
        positive = np.take_along_axis(scores, best, axis=1) > 0
        chosen[:, : best.shape[1]] = np.where(positive, np.take_along_axis(numbers, best, axis=1), -1)
        return chosen


@dataclass(frozen=True)
class Grading:
    """A scale, for an output that is text. Its one sum gives `texts[i]`, where `cuts[i - 1] <= sum < cuts[i]`."""

    cuts: tuple[float, ...]
    texts: tuple[str, ...]

    def positions(self, sums: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self.cuts, sums, "right")

    def texts_of(self, sums: Floats) -> NDArray[np.object_]:
        return np.array(self.texts, dtype=object).take(self.positions(sums))


@dataclass(frozen=True, eq=False)
class Output:
    """A sum of tables, then a link, a ranking or a grading. Outputs of one model may share the same `sums` object."""

    name: str  # prediction, raw, contributions, points, reasons, grade or unknowns
    sums: TableSum
    shape: tuple[int, ...]  # of one row's result; () for a single number
    columns: tuple[str, ...]  # names of the result's entries, in row-major order, as SQL and CSV columns
    link: Link = "identity"
    ranking: Ranking | None = None
    base: tuple[float, ...] = ()  # for contributions: what they add to, for each raw score
    deep: DeepTrees | None = None  # what is added to `sums` row by row. `tabulated` has it as tables
    refusal: "Output | None" = None  # the count of unknown inputs, if a row that has any gets no result
    grading: Grading | None = None

    @property
    def deep_trees(self) -> tuple[TreeTable, ...]:
        return self.deep.trees if self.deep else ()

    @cached_property
    def tabulated(self) -> "Output":
        """The same output for a target that has only look-ups."""
        if self.deep is None:
            return self
        if (tables := self.deep.tables()) is None:
            raise TablewrightError(
                f"The {self.name} of {len(self.deep.trees):,} deep trees are too large to write as tables. Score them "
                "in Python or export C, which work them out row by row, or use tw.simplify (tablewright simplify)."
            )
        sums = TableSum(self.sums.intercept, (*self.sums.tables, *tables))
        return replace(self, sums=with_exact_sums(sums, self.deep.features), deep=None)

    @property
    def texts(self) -> tuple[str, ...]:
        """All that a result can be, if it is text."""
        step = self.ranking or self.grading
        return step.texts if step else ()

    @property
    def is_text(self) -> bool:
        return bool(self.texts)


def with_refusal(outputs: Sequence[Output]) -> list[Output]:
    """All that must be worked out for these outputs: themselves, then any count that refuses rows."""
    return list(dict.fromkeys([*outputs, *(output.refusal for output in outputs if output.refusal)]))
