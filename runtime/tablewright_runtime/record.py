"""What is known about a model beyond its numbers."""

from typing import Any, Literal, NamedTuple, Self, TypeAlias

import msgspec
import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.overrides import Override

ClassLabel = str | int | float | bool
UnknownRule: TypeAlias = Literal["average", "worst", "refuse"]
Trend: TypeAlias = Literal["rising", "falling", "peak", "valley"]
FEWEST_ROWS = 10  # that any name, edge or figure in a report stands for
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


class TrainingRows(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A set of rows that a model was fitted on, which can be recognised but not recovered."""

    count: int
    fingerprint: str  # the sum of the rows' hashes, so their order does not matter

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """From encoded rows. Single precision hides the last digit, which readers of a CSV file differ on."""
        hashes = np.zeros(len(rows), np.uint64)
        with np.errstate(over="ignore"):
            for values in rows.T:
                bits = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32).view(np.uint32)
                hashes = (hashes + bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
                hashes ^= hashes >> np.uint64(29)
        return cls(len(rows), f"{int(hashes.sum()):016x}")

    def __add__(self, other: Self) -> Self:
        total = int(self.fingerprint, 16) + int(other.fingerprint, 16)
        return type(self)(self.count + other.count, f"{total % 2**64:016x}")


class ReferenceRows(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the shares of a reference cannot tell."""

    count: int | None  # version 1 files did not keep it
    # How many of its heaviest rows the reference is worth. A share times this number reaches `FEWEST_ROWS` only if
    # at least that many rows hold the share.
    worth: int

    @classmethod
    def of(cls, count: int, weights: Floats | WeightSummary | None = None) -> Self:
        if isinstance(weights, np.ndarray):
            weights = WeightSummary(weights.sum(), weights.min(), np.sort(weights)[-HEAVIEST_ROWS:])
        if weights is None or weights.lightest == weights.heaviest.max():
            return cls(count, count)
        return cls(count, int(weights.total / weights.heaviest.mean()))


def order_limit(order: int, stated_depth: int) -> int | None:
    """The default order of 3 is the shape of the trees, and no limit that a user set, unless they may grow deeper."""
    return None if order == 3 and stated_depth <= 3 else order


class Spread(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    edges: tuple[float, ...]
    shares: tuple[float, ...]  # below the first edge, then from each to the next


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What monitoring needs to know of the reference rows. `profiles.py` makes and reads it."""

    effective_rows: int  # Kish's
    slopes: dict[str, Spread] = {}  # of each feature that has a slope
    score: Spread | None = None
    probes: tuple[float, ...] = ()  # raw scores of synthetic rows, which tell whether `score` still holds
    dispersion: float | None = None  # of a fit with a log link: its squared errors over its squared predictions


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A new field needs a default that means "not known". `algebra.derivation` says how fields are inherited."""

    source: str  # the library or engine that grew the trees, with its version
    trained: bool = False  # by Tablewright, so there is no source whose way with unknown inputs must be kept
    random_cuts: bool = False  # drawn evenly over each feature's range, as extremely randomised trees draw theirs

    # The loss
    objective: str
    classes: tuple[ClassLabel, ...] = ()
    tweedie_power: float | None = None
    # How much more the second of two classes weighed in training. "balanced" is the odds against it in those rows.
    class_weight: float | Literal["balanced"] = 1.0
    takes_exposure: bool = False  # the prediction is a rate, so it may be multiplied by an exposure
    trained_with: Literal["offset", "weight"] | None = None  # how an exposure entered training

    # Limits known to hold, by feature name. None means that no such limit is known.
    monotone: dict[str, int] = {}
    trends: dict[str, Trend] = {}  # of a feature's one-way table
    # Every path fits inside one of these sets, and a feature in none of them stands alone.
    allowed_interactions: tuple[tuple[str, ...], ...] | None = None
    max_interaction_order: int | None = None
    max_table_cells: int | None = None
    max_cells: int | None = None  # the rows of all its tables as filed, under the rules that it was fitted to
    filed: bool = False  # its tables are shown and exported just as they are stored

    unknown: UnknownRule | None = None  # for inputs that training never saw. None leaves them as the source has them
    refuses_as_source: bool = False  # under "refuse": just what its source has no result for. No one chose the rule
    low_is_risky: bool = False  # under "worst": the riskiest band is that of the lowest score

    overrides: tuple[Override, ...] = ()  # cells that were set by hand
    training_rows: tuple[TrainingRows, ...] = ()  # its own, and those of its ancestors
    reference_rows: ReferenceRows | None = None
    profile: Profile | None = None

    # How it was made
    lowering: Lowering | None = None
    step: str | None = None  # that derived it from its parents, such as "simplify"
    note: str | None = None  # sentences on what that step changed or cost
    parents: tuple[str, ...] = ()  # their hashes
    approximation: bool = False  # a lossy step lies between it and the model that was trained
    settings: dict[str, ClassLabel | None] = {}  # for a reviewer to read. No code is steered by them

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def loss_settings(self) -> dict[str, ClassLabel | None]:
        """What is unusual about the loss, in the libraries' words."""
        is_balanced = self.class_weight == "balanced"
        stated: dict[str, ClassLabel | None] = {
            "tweedie_power": self.tweedie_power,
            "trained_with": self.trained_with,
            "is_unbalance": is_balanced,
            "scale_pos_weight": None if is_balanced or self.class_weight == 1 else self.class_weight,
        }
        return {name: value for name, value in stated.items() if value}

    @property
    def approximates_parent(self) -> bool:
        """A card has the very tables of its parent, whatever that approximates."""
        return self.approximation and self.step != "scorecard"

    @property
    def parent(self) -> str | None:
        """The hash of the model that this one was derived from, or of the first of several."""
        return self.parents[0] if self.parents else None
