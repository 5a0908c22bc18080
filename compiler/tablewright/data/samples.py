"""Rows to learn from: encoded features with their targets, weights and exposures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tablewright.data.objectives import Objective
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import TextColumn, column_of
from tablewright_runtime.encoding import encode_column, per_row_amounts
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.jit import bare_kernel

Positions = NDArray[np.intp]

FEW_ROWS = 256  # up to here, one hold-out is too small to stop on, and a gain on it may well be luck
LUCK = 1.5  # standard errors by which trees on so few rows must beat a constant
MANY_ROWS = 100_000  # from here on, half of them are enough for a bag
FEW_CLASSES = 4  # each class has its own trees and tables, so past this many the work on each is cut down


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Floats  # [N, F]
    y: Floats
    weights: Floats
    exposure: Floats | None
    groups: Positions | None = None  # rows with the same number are held out together
    offset: Floats | None = None  # [N], added to the raw score

    @classmethod
    def checked(
        cls,
        rows: Floats,
        y: Floats,
        weights: Any,
        exposure: Any,
        objective: Objective,
        groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Leaves out the rows that count for nothing."""
        if len(y) != len(rows):
            raise TablewrightError(f"y has {len(y):,} values for {len(rows):,} rows. Give one for each row.")
        weights = np.ones(len(y)) if weights is None else per_row_amounts(weights, len(y), "sample_weight")
        exposure = None if exposure is None else per_row_amounts(exposure, len(y), "exposure")
        objective.check_targets(y, exposure)
        counts = (weights > 0) & (True if exposure is None else exposure > 0)
        if not counts.any():
            raise TablewrightError("Every sample_weight or exposure is zero. Give some rows a weight above zero.")
        offset = None if offset is None else encode_column(NumericFeature("offset"), column_of(offset, "offset"))
        if offset is not None and (len(offset) != len(y) or not np.isfinite(offset).all()):
            raise TablewrightError(f"offset is not a finite number for each of the {len(y):,} rows. Give each one.")
        sample = cls(rows, y, weights, exposure, None if groups is None else _group_numbers(groups, len(y)), offset)
        return sample if counts.all() else sample.take(np.flatnonzero(counts))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def amounts(self) -> Floats:
        """How much of the population each row stands for."""
        return self.weights if self.exposure is None else self.weights * self.exposure

    def take(self, index: Positions) -> Self:
        return replace(self, **{name: part[index] for name, part in vars(self).items() if part is not None})

    def mostly_within(self, others: "Sample") -> bool:
        """Equal rows prove nothing where the features are so coarse that rows often repeat by chance."""
        ours, theirs = fingerprints(self.rows.T), fingerprints(others.rows.T)
        return bool(len(np.unique(theirs)) > 0.9 * len(theirs) and np.isin(ours, theirs).mean() > 0.5)

    def as_rates(self) -> Self:
        """With any exposure as the weight of a rate."""
        if self.exposure is None:
            return self
        return replace(self, y=self.y / self.exposure, weights=self.amounts, exposure=None)

    @property
    def n_independent(self) -> int:
        """How many parts the rows can be held out in."""
        return len(self) if self.groups is None else len(np.unique(self.groups))

    def folds(self, n_folds: int, stratify: bool, rng: np.random.Generator) -> list[Positions]:
        """The rows of each fold, shuffled, with groups whole. Stratified folds get an even share of each class."""
        if self.groups is None:
            return _dealt(self.y, n_folds, stratify, rng)
        group = numbered(self.groups)[1]
        sizes = np.bincount(group)
        fold_of = np.empty(len(sizes), np.intp)
        for fold, members in enumerate(_dealt(np.bincount(group, self.y) / sizes, n_folds, stratify, rng)):
            fold_of[members] = fold
        return [rng.permutation(np.flatnonzero(fold_of[group] == fold)) for fold in range(n_folds)]


def fingerprints(columns: Iterable[NDArray[Any]]) -> NDArray[np.uint64]:
    """A 64-bit hash of each row of these columns, in which NaN equals NaN."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        plain = np.where(np.isnan(column), np.nan, column + 0.0) if column.dtype.kind == "f" else column
        hashes = hashes ^ (plain.view(np.uint64) if plain.dtype.kind == "f" else plain.astype(np.uint64))
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
            hashes ^= hashes >> np.uint64(31)
            hashes *= np.uint64(multiplier)
        hashes += np.uint64(1)
    return hashes


def numbered(keys: NDArray[np.integer[Any]]) -> tuple[Positions, Positions]:
    """Numbers the distinct keys as they first appear. Returns where each does, and each key's number."""
    first, numbers = np.empty(len(keys), np.intp), np.empty(len(keys), np.intp)
    bits = (2 * len(keys) + 1).bit_length()
    count = _number(np.array(keys, np.uint64), np.zeros(2**bits, np.uint32), np.uint64(64 - bits), first, numbers)
    return first[:count], numbers


@bare_kernel
def _number(
    keys: NDArray[np.uint64], slots: NDArray[np.uint32], shift: np.uint64, first: Positions, numbers: Positions
) -> int:
    """Fibonacci hashing with linear probing. A slot holds one more than the first row of its key."""
    count = 0
    for row in range(len(keys)):
        slot = np.intp((keys[row] * np.uint64(0x9E3779B97F4A7C15)) >> shift)
        while slots[slot] and keys[slots[slot] - 1] != keys[row]:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot]:
            numbers[row] = numbers[slots[slot] - 1]
        else:
            slots[slot], first[count], numbers[row] = row + 1, row, count
            count += 1
    return count


def _dealt(y: Floats, n_folds: int, stratify: bool, rng: np.random.Generator) -> list[Positions]:
    order = rng.permutation(len(y))
    if stratify:
        order = order[np.argsort(y[order], kind="stable")]
    return [rng.permutation(order[fold::n_folds]) for fold in range(n_folds)]


def _group_numbers(groups: Any, n_rows: int) -> Positions:
    """A row with no id is a group by itself."""
    if isinstance(groups, str) or np.ndim(groups) != 1 or len(groups) != n_rows:
        raise TablewrightError(f"groups is not an id for each of the {n_rows:,} rows. Pass a column of ids.")
    ids = np.asarray(groups)
    if ids.dtype.kind in "iuMm":  # as floats, long ids would run together
        return numbered(ids.astype(np.int64))[1]
    column = column_of(groups, "groups")
    if isinstance(column, TextColumn):
        ids, is_blank = column.codes, np.array([*column.labels, ""], object)[column.codes] == ""
    else:
        ids, is_blank = column, np.isnan(column)
    return numbered(np.where(is_blank, -1 - np.arange(n_rows), numbered(fingerprints([ids]))[1]))[1]
