"""An output of a model, in the terms that every target implements."""

from dataclasses import dataclass

from tablewright_runtime.links import Link
from tablewright_runtime.tables import TableSum


@dataclass(frozen=True)
class Ranking:
    """Top-k, for an output that is text.

    Its sum has 2R outputs: R scores, then for each of them a whole number that indexes `texts`. The result
    is the texts of the `count` largest positive scores, the earlier one first on a tie, padded with NULL.
    """

    count: int
    texts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Output:
    """A sum of tables, then a link or a ranking. Outputs of one model may share the same `sums` object."""

    name: str  # prediction, raw, contributions, points or reasons
    sums: TableSum
    shape: tuple[int, ...]  # of one row's result; () for a single number
    columns: tuple[str, ...]  # names of the result's entries, in row-major order, as SQL and CSV columns
    link: Link = "identity"
    ranking: Ranking | None = None
