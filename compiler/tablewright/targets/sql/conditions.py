"""A band as a test of the input itself, for people to read. Each test holds for just its band, in any order."""

from math import inf, nextafter

import numpy as np

from tablewright.targets.sql.dialect import Dialect
from tablewright_runtime.arrays import Mask
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature

_LARGEST_BARE = 1e11
_BARE_DECIMALS = 4  # so few that no way of dividing by a power of ten can round them wrongly


def alternatives(x: str, feature: Feature, inside: Mask, dialect: Dialect) -> list[str]:
    """The tests, any one of which puts `x` in these bins."""
    if isinstance(feature, TextFeature):
        return _of_labels(x, feature, inside, dialect)
    return _of_numbers(x, feature, inside, dialect)


def all_of(tests: list[list[str]]) -> str:
    if len(tests) == 1:
        return " OR ".join(tests[0])
    return " AND ".join(f"({' OR '.join(choices)})" if len(choices) > 1 else choices[0] for choices in tests)


def _of_labels(x: str, feature: TextFeature, inside: Mask, dialect: Dialect) -> list[str]:
    has_unseen = bool(inside[feature.unseen_bin])
    differs = inside[feature.bin(np.array([*feature.codes.values()]))] != has_unseen
    texts = [text for text, listed in zip(feature.codes, differs, strict=True) if listed and dialect.can_hold(text)]
    tests = [f"{x} IS NULL"] * bool(inside[MISSING_BIN])
    if texts:
        return [*tests, _among(x, [dialect.label.format(dialect.string(text)) for text in texts], has_unseen)]
    return [*tests, f"{x} IS NOT NULL"] if has_unseen else tests


def _of_numbers(x: str, feature: NumericFeature, inside: Mask, dialect: Dialect) -> list[str]:
    missing = dialect.missing.format(x=x) if dialect.nan_is_unordered else f"{x} IS NULL"
    points, tests = feature.points, []
    is_inside = inside[feature.bin(points)]
    edges = np.concatenate([[-inf], feature.cuts, [inf]])
    runs = edges[np.diff(inside[feature.first_interval :], prepend=False, append=False)].reshape(-1, 2)
    for low, high in runs.tolist():
        parts = [_bound(x, ">=", ">", low, dialect)] if low > -inf else []
        parts += [_bound(x, "<", "<=", high, dialect)] if high < inf else []
        parts = parts or [f"NOT ({missing})" if dialect.nan_is_unordered else f"{x} IS NOT NULL"]
        others = points[~is_inside & (points >= low) & (points < high)].tolist()
        tests.append(" AND ".join([*parts, *_codes(x, others, True, dialect)]))
    return [*tests, *_codes(x, points[is_inside].tolist(), False, dialect), *[missing] * bool(inside[MISSING_BIN])]


def _codes(x: str, codes: list[float], negated: bool, dialect: Dialect) -> list[str]:
    """Zero stands alone, since ClickHouse's IN does not take -0.0 for it."""
    groups = ([code for code in codes if code == 0], [code for code in codes if code != 0])
    return [_among(x, [_number(code, dialect) for code in group], negated) for group in groups if group]


def _among(x: str, literals: list[str], negated: bool) -> str:
    if len(literals) == 1:
        return f"{x} {'<>' if negated else '='} {literals[0]}"
    return f"{x} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"


def _bound(x: str, at_cut: str, before_cut: str, cut: float, dialect: Dialect) -> str:
    """A library that splits at `x <= 2.5` leaves a cut just past 2.5."""
    before = nextafter(cut, -inf)
    if len(repr(before)) < len(repr(cut)) - 2 and before > -inf:
        return f"{x} {before_cut} {_number(before, dialect)}"
    return f"{x} {at_cut} {_number(cut, dialect)}"


def _number(value: float, dialect: Dialect) -> str:
    """As people write it, where the engine is sure to compare with that very double."""
    if abs(value) < _LARGEST_BARE and round(value, _BARE_DECIMALS * dialect.converts_decimals) == value:
        return repr(value + 0.0).removesuffix(".0")
    return dialect.cut(value)
