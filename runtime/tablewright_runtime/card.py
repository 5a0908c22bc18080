"""What a scorecard adds to a model: a scale of points, and reasons."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from tablewright_runtime.arrays import Ints
from tablewright_runtime.features import Feature
from tablewright_runtime.record import ClassLabel
from tablewright_runtime.tables import TableSum

BaselineKind: TypeAlias = Literal["mean", "cutoff", "max"]
MOST_REASONS = 100  # for one row


class Scale(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`points = offset - factor * logit(P(bad))`."""

    pdo: float
    base_points: float
    base_odds: float
    factor: float  # this and the offset are stored, since logarithms differ between machines
    offset: float
    bad_class: ClassLabel
    bad_is_positive: bool  # whether the model's prediction is P(bad)
    cutoff: float | None = None  # an applicant with at least these points is accepted
    grades: tuple[tuple[str, float | None], ...] = ()  # best first, each with its least points. The last has None

    def __post_init__(self) -> None:
        if self.grades:
            names, (*cuts, worst) = zip(*self.grades, strict=True)
            in_order = worst is None and cuts and None not in cuts and cuts == sorted(set(cuts), reverse=True)
            if not in_order or not all(names) or len(set(names)) < len(names):
                raise ValueError("its grades are out of order or repeated")

    @property
    def slope(self) -> float:
        """Points for a unit of the raw score."""
        return -self.factor if self.bad_is_positive else self.factor

    def points_of(self, raw: TableSum) -> TableSum:
        tables = tuple(replace(table, values=self.slope * table.values) for table in raw.tables)
        return TableSum(self.offset + self.slope * raw.intercept, tables)


class Rounding(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How far whole points are from real ones. All but `bound` are measured on the card's data, if it had any."""

    bound: float  # no row whatever drifts further
    rows: int = 0
    largest_drift: float | None = None
    mean_drift: float | None = None  # of its absolute value
    newly_accepted: int | None = None  # rows whose decision at the cut-off flips
    newly_declined: int | None = None
    lifted: tuple[str, ...] = ()  # monotone features of the model in which the whole points need not be


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What each feature's points fall short of."""

    kind: BaselineKind
    rows: int  # that it was taken from; 0 for the model's reference
    window: float | None = None  # for "cutoff": rows from the cut-off to this many points above it
    points: dict[str, float] = {}  # by feature, from the mean score of the reference
    min_shortfall: float = 0.0  # a smaller one is no reason. It has been taken from `Reasons.shortfalls` already


@dataclass(frozen=True, eq=False)
class Reasons:
    count: int  # given for each row
    texts: tuple[str, ...]  # in the order that breaks ties
    shortfalls: TableSum  # in points, with an output for each text
    baseline: Baseline
    # By feature, the position of each bin's text. The last one listed also holds for all later bins.
    codes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    deep: bool = False  # the shortfalls leave out the shares of the trees, which are worked out at scoring time

    def of_bins(self, feature: Feature) -> Ints:
        return np.array(self.codes[feature.name], np.int32).take(np.arange(feature.n_bins), mode="clip")


@dataclass(frozen=True, eq=False)
class Card:
    scale: Scale
    reasons: Reasons | None = None
    whole_points: TableSum | None = None  # this and `rounding` are for an integer card
    rounding: Rounding | None = None
