"""The features and terms of a formula that patsy or formulaic has fitted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tablewright.importers.additive.columns import LibraryColumn, category_column, frame_of, numbers_behind
from tablewright.importers.additive.design import Term
from tablewright.importers.additive.expressions import Pieces, not_piecewise, pieces_of
from tablewright.importers.source import Hints
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature


class Factor(NamedTuple):
    text: str
    categories: Sequence[Any] | None  # None for a number
    namespace: Mapping[str, Any]


class WrittenTerm(NamedTuple):
    factors: Sequence[Factor]
    positions: Sequence[int]  # in the design


class Formula(NamedTuple):
    columns: list[LibraryColumn]
    terms: list[Term]
    constants: list[int]  # positions in the design that hold 1

    def frame(self, rows: Floats) -> Any:
        return frame_of(self.columns, rows)


def patsy_terms(info: Any) -> list[WrittenTerm]:
    def factor(key: Any) -> Factor:
        found = info.factor_infos[key]
        return Factor(key.name(), found.categories, found.state["eval_env"].namespace)

    return [WrittenTerm(list(map(factor, t.factors)), range(s.start, s.stop)) for t, s in info.term_slices.items()]


def formulaic_terms(spec: Any, namespace: Mapping[str, Any]) -> list[WrittenTerm]:
    def factor(text: str) -> Factor:
        state = spec.encoder_state.get(text, (None, {}))[1]
        return Factor(text, state.get("categories"), namespace)

    terms, start = [], 0
    for part in spec.structure:
        terms.append(
            WrittenTerm([factor(f.expr) for f in part.term.factors], range(start, start := start + len(part.columns)))
        )
    return terms


def read_formula(written: Sequence[WrittenTerm], names: Collection[str], hints: Hints, labels_as_text: bool) -> Formula:
    """`names` are the columns that it may read. With `labels_as_text`, the library kept numbered labels as text."""
    pieces: dict[str, Pieces] = {}
    by_column: dict[str, list[Pieces]] = defaultdict(list)
    for factor in (factor for term in written for factor in term.factors):
        if factor.text in pieces or (found := pieces_of(factor.text, names, factor.namespace)) is None:
            continue
        if factor.categories is not None and found.sloped:
            if not found.follows_column or (labels_as_text and found.cuts):  # as text, a cap of 9 is not 9.0
                raise not_piecewise(factor.text)
            labels = list(factor.categories)
            labels = numbers_behind(labels, found.column, len(by_column), hints) if labels_as_text else labels
            found = replace(found, sloped=False, labels=(*labels, *found.labels))
        pieces[factor.text] = found
        by_column[found.column].append(found)

    # In the order of the data, so that an array can stand for the frame.
    order = [name for name in dict.fromkeys([*names, *by_column]) if name in by_column]
    place, terms = {name: column for column, name in enumerate(order)}, []
    constants: list[int] = []
    for term in written:
        parts = [pieces[factor.text] for factor in term.factors if factor.text in pieces]
        sloped = [place[part.column] for part in parts if part.sloped]
        if len(sloped) > 1:
            raise TablewrightError(
                f"The formula's {':'.join(factor.text for factor in term.factors)} multiplies two numbers, which no "
                "table holds exactly. Compute the product as a column of the data, or band one of them with pd.cut."
            )
        if parts and term.positions:
            terms.append(Term(tuple(sorted({place[part.column] for part in parts})), term.positions, *sloped))
        elif not parts:
            constants += term.positions
    return Formula([_column(name, by_column[name]) for name in order], terms, constants)


def _are_capped_counts(labels: Sequence[Any], cuts: Floats) -> bool:
    """As the levels of `C(np.minimum(power, 9))` are, which people read as the bands 4, 5, ..., 9 or more."""
    if not labels or not len(cuts) or not all(isinstance(label, Real) and label % 1 == 0 for label in labels):
        return False
    return bool(max(labels) - min(labels) == len(labels) - 1 and set(cuts) <= {min(labels), max(labels)})


def _column(name: str, uses: Sequence[Pieces]) -> LibraryColumn:
    labels = list(dict.fromkeys(label for use in uses for label in use.labels if label is not None and label == label))
    cuts = np.unique([cut for use in uses for cut in use.cuts if np.isfinite(cut)]) + 0.0
    if len(uses) == 1 and _are_capped_counts(labels, cuts):
        steps = np.arange(min(labels), max(labels) + 2, dtype=np.float64)
        return LibraryColumn(NumericFeature(name, cuts=steps, whole=True))
    column = category_column(name, labels) if labels else LibraryColumn(NumericFeature(name))
    if not len(cuts) and not any(use.sloped for use in uses):
        return column
    if not isinstance(column.feature, NumericFeature):
        raise TablewrightError(f"The formula treats {name!r} both as text and as a number. Convert it before the fit.")
    return replace(column, feature=replace(column.feature, cuts=cuts, nominal=False))
