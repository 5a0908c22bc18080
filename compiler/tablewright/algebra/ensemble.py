"""What every front end produces: a sum of trees over bins."""

from collections.abc import Sequence
from dataclasses import dataclass

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.tables import TableSum, TreeTable


@dataclass(frozen=True, eq=False)
class Member:
    """One tree. Its leaf values include the learning rate and any other scale."""

    table: TreeTable
    gains: Floats | None = None  # of each split, where the source keeps them
    covers: Floats | None = None  # the hessian or the rows that reach each split


@dataclass(frozen=True, eq=False)
class Ensemble:
    features: tuple[Feature, ...]
    intercept: Floats  # [outputs]
    members: Sequence[Member]
    link: Link
    record: Record
    reference: Reference | None = None
    rows: Floats | None = None  # those that an import took its reference from, encoded

    @property
    def sums(self) -> TableSum:
        return TableSum(self.intercept, tuple(member.table for member in self.members))
