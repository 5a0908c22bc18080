"""What is known about a model beyond its numbers."""

from typing import Literal, NamedTuple, Self, TypeAlias

import msgspec
import numpy as np

from tablewright_runtime.arrays import Floats

ClassLabel = str | int | float | bool
UnknownRule: TypeAlias = Literal["average", "worst", "refuse"]
FEWEST_ROWS = 10  # that any name, edge or figure in a report stands for
REFERENCE_WORTH = "reference_worth_rows"
HEAVIEST_ROWS = FEWEST_ROWS - 1


class WeightSummary(NamedTuple):
    """All that a record needs to know of weights too many to hold."""

    total: float
    lightest: float
    heaviest: Floats  # the weights of the `HEAVIEST_ROWS` heaviest rows


class Lowering(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What became of the source's trees."""

    max_table_cells: int
    trees: int
    trees_in_grids: int  # added up on grids, or into the intercept
    trees_over_budget: int  # stayed trees, because a grid of theirs alone would pass the budget
    trees_split: int  # cut into several tree tables by the budget
    groups_split: int  # sets of features that the budget spread over several grids


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    objective: str
    source: str  # the library or engine that grew the trees, with its version
    classes: tuple[ClassLabel, ...] = ()
    # Constraints known to hold, by feature name. Every path fits inside one of the allowed sets, and a
    # feature in none of them stands alone. None means that no such limit is known.
    monotone: dict[str, int] = {}
    allowed_interactions: tuple[tuple[str, ...], ...] | None = None
    takes_exposure: bool = False  # the prediction is a rate, so it may be multiplied by an exposure
    unknown: UnknownRule | None = None  # for inputs that training never saw. None leaves them as the source has them
    low_is_risky: bool = False  # under "worst": the riskiest band is that of the lowest score
    trained: bool = False  # by Tablewright, so there is no source whose way with unknown inputs must be kept
    settings: dict[str, ClassLabel | None] = {}  # how the model was made, for a reviewer
    lowering: Lowering | None = None
    parent: str | None = None  # hash of the model that this one was derived from
    approximation: bool = False  # differs from its parent by a lossy step

    def noting_weights(self, weights: Floats | WeightSummary | None) -> Self:
        """Notes how many of its heaviest rows a weighted reference is worth, which its shares cannot tell.

        A share times this number reaches `FEWEST_ROWS` only if at least that many rows hold the share.
        """
        settings = {name: value for name, value in self.settings.items() if name != REFERENCE_WORTH}
        if isinstance(weights, np.ndarray):
            weights = WeightSummary(weights.sum(), weights.min(), np.sort(weights)[-HEAVIEST_ROWS:])
        if weights is not None and weights.lightest < weights.heaviest.max():
            settings[REFERENCE_WORTH] = int(weights.total / weights.heaviest.mean())
        return msgspec.structs.replace(self, settings=settings)
