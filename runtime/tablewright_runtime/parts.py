"""What a model holds. Its file, checks, summary and outputs need no more, and `Model` builds on those."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from tablewright_runtime.card import Card
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import with_range_cuts, with_unknown_bins


class TableInfo(NamedTuple):
    features: tuple[str, ...]
    cells: int
    kind: Literal["grid", "tree"]


@dataclass(frozen=True, eq=False, repr=False)
class ModelParts:
    features: tuple[Feature, ...]
    sums: TableSum
    link: Link
    record: Record
    reference: Reference | None = None
    # `replace` leaves this out, so a derived model never has the points or reasons of another.
    card: Card | None = field(default=None, init=False)
    # The file of an older format that this very model was read from. Exports record its hash, so it is saved as it was.
    older_file: str | None = field(default=None, init=False)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def tables(self) -> list[TableInfo]:
        """A description of each table in `sums.tables`."""
        names = self.feature_names
        return [TableInfo(tuple(names[c] for c in t.columns), t.cells, t.kind) for t in self.sums.tables]

    @cached_property
    def output_labels(self) -> tuple[str, ...]:
        """A name for each of the K raw scores: its class, or else its number."""
        classes, n_outputs = self.record.classes, self.sums.n_outputs
        return tuple(map(str, classes if len(classes) == n_outputs else range(n_outputs)))

    @cached_property
    def checked_features(self) -> tuple[Feature, ...]:
        """The features, with bins that tell every unknown input from the known ones."""
        return tuple(map(with_range_cuts, with_unknown_bins(self.features, self.reference)))

    def position(self, feature_name: str) -> int:
        names = self.feature_names
        if feature_name not in names:
            raise TablewrightError(f"The model has no feature {feature_name!r}. {suggest(feature_name, names)}")
        return names.index(feature_name)

    def require_reference(self) -> Reference:
        if self.reference is None:
            raise TablewrightError(
                "This needs reference rows, and the model has none. Compile it with data= (--data), "
                "or call model.with_reference(data)."
            )
        return self.reference
