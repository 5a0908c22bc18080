"""From the source's columns to bins. In SQL, `_x3` is the third feature and `_b3` its bin, counted from 1."""

from collections.abc import Mapping

import numpy as np

from tablewright.targets.sql.arrays import Arrays
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import bisect, match, plus
from tablewright.targets.sql.interpolation_search import best_buckets, interpolation_search
from tablewright.targets.sql.notation import plain_digits
from tablewright.targets.sql.steps import Step
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.model import Model

_FEW_CUTS = 7  # are too few to fill the buckets of an interpolation search
_MOST_TERSE_CUTS = 300  # that search holds every cut for every row of a batch
_FLAG_BINS = 6


def value_name(column: int) -> str:
    return f"_x{column + 1}"


def bin_name(column: int) -> str:
    return f"_b{column + 1}"


def is_compared_by_value(feature: Feature, dialect: Dialect) -> bool:
    return dialect.compares_values and isinstance(feature, NumericFeature) and not len(feature.points)


def _read_input(model: Model, feature: Feature, source: str, dialect: Dialect) -> str:
    if isinstance(feature, NumericFeature):
        return (dialect.flag if dialect.flag and _may_be_boolean(model, feature) else dialect.number).format(x=source)
    return dialect.text.format(x=source)


def _may_be_boolean(model: Model, feature: NumericFeature) -> bool:
    """Trained on booleans, a feature has a few cuts between 0 and 1, and at most one on each side for missing values.

    Extra trees draw any number of them. Other features are spared the slower way of reading, which goes through text.
    """
    if model.record.random_cuts and np.sum((feature.cuts < 0) | (feature.cuts > 1)) <= 2:
        return True
    return feature.n_bins <= _FLAG_BINS and (len(feature.cuts) <= 2 or len(set(feature.bin(np.array([0.0, 1.0])))) == 2)


def reading_steps(
    model: Model, sources: Mapping[int, str], names: Mapping[int, str], inputs: Step, dialect: Dialect
) -> list[Step]:
    """Adds features to `inputs`, each from its column of the source, and gives the steps that finish reading them."""
    digits = Step("digits", "Numbers held as text, without the units, separators and words that training met.")
    numbers = Step("numbers", "Those numbers as doubles. Any other text is an error.")
    for column, source in sources.items():
        feature, x = model.features[column], names[column]
        inputs.columns[x] = _read_input(model, feature, source, dialect)
        if isinstance(feature, TextFeature):
            inputs.texts.add(x)
        elif feature.notation and dialect.text_as_number:
            stored, text, plain = (f"_{letter}{column + 1}" for letter in "qtd")
            value, written = dialect.text_as_number.format(x=source), (dialect.characters or dialect.text)
            inputs.columns[stored] = f"CASE WHEN {value} IS NOT NULL THEN {inputs.columns.pop(x)} END"
            inputs.columns[text] = f"CASE WHEN {value} IS NULL THEN TRIM({written.format(x=source)}) END"
            digits.columns[plain] = plain_digits(text, feature.notation, dialect)
            digits.texts.add(plain)
            numbers.columns[x] = f"COALESCE({stored}, {dialect.number.format(x=plain)})"
    return [digits, numbers]


def binning_steps(model: Model, sources: Mapping[int, str], inputs: Step, arrays: Arrays) -> list[Step]:
    """Those of `reading_steps`, and then the steps that find each feature's bin."""
    dialect, searches = arrays.dialect, []
    reading = reading_steps(model, sources, {column: value_name(column) for column in sources}, inputs, dialect)
    bins = Step(
        "bins", "Each feature's bin: 1 is missing, then come special codes and intervals, or labels and unseen."
    )
    for column, source in sources.items():
        feature = model.features[column]
        if isinstance(feature, TextFeature):
            found = _text_bin(feature, column, source, inputs, dialect)
        else:
            found, search = _numeric_bin(feature, column, arrays)
            searches.append(search)
        bins.columns[bin_name(column)] = found
    note = "Narrows down the number of cuts that each value has reached."
    rounds = [Step("search", note) for _ in range(max(map(len, searches), default=0))]
    for search in searches:
        for step, (name, text) in zip(rounds, search.items(), strict=False):
            step.columns[name] = text
    return [*reading, *rounds, bins]


def _text_bin(feature: TextFeature, column: int, source: str, inputs: Step, dialect: Dialect) -> str:
    x = value_name(column)
    every_bin = zip(feature.codes, feature.bin(np.array([*feature.codes.values()])).tolist(), strict=True)
    bins = {text: number + 1 for text, number in every_bin if dialect.can_hold(text)}
    # Engines agree on the order of plain ASCII under a binary comparison.
    labels = sorted(bins)
    ordered = dialect.sorts_labels and all(map(str.isascii, labels))
    keys = [dialect.label.format(dialect.string(label)) for label in labels]
    known = match(x, keys, [str(bins[label]) for label in labels], ordered=ordered, by_value=True)
    choices = [known]
    if dialect.text_as_number and (numbered := labels_by_number(feature)):
        # A loader may have taken the labels for numbers or booleans, so that '007' is 7 and 'yes' is true.
        number = f"_n{column + 1}"
        inputs.columns[number] = dialect.text_as_number.format(x=source)
        results = [str(bins[label]) for label in numbered.values()]
        choices.append(match(number, list(map(dialect.double, numbered)), results, ordered=True, by_value=False))
    return f"COALESCE({', '.join(choices)}, CASE WHEN {x} IS NULL THEN 1 ELSE {feature.unseen_bin + 1} END)"


def labels_by_number(feature: TextFeature) -> dict[float, str]:
    return {number: labels[0] for number, labels in sorted(feature.labels_by_value.items()) if len(labels) == 1}


def _numeric_bin(feature: NumericFeature, column: int, arrays: Arrays) -> tuple[str, dict[str, str]]:
    """The bin, and the columns that must be worked out before it, one step after another."""
    dialect, x, cuts, first = arrays.dialect, value_name(column), feature.cuts, feature.first_interval + 1
    search: dict[str, str] = {}
    missing, codes = dialect.missing.format(x=x), list(map(str, feature.bin(feature.points) + 1))
    keys = list(map(dialect.double, feature.points))
    special = [match(x, keys, codes, ordered=True, by_value=False)] if keys else []
    if dialect.search and len(cuts) > 1 and not (dialect.terse_search and len(cuts) > _MOST_TERSE_CUTS):
        interval = plus(dialect.search.format(x=x, cuts=dialect.list_of(cuts.tolist())), first)
        if dialect.search_keeps_null and not keys:
            return f"COALESCE({interval}, 1)", search
    elif dialect.to_integer and len(cuts) > _FEW_CUTS and (buckets := best_buckets(cuts, arrays)):
        search = interpolation_search(x, f"_p{column + 1}", first, buckets, arrays)
        not_finite = f"CASE WHEN {missing} THEN 1 WHEN {x} < 0 THEN {first} ELSE {first + len(cuts)} END"
        return f"COALESCE({', '.join([*special, search.popitem()[1], not_finite])})", search
    else:
        interval = bisect(x, list(map(dialect.cut, cuts)), [str(first + count) for count in range(len(cuts) + 1)])
    if special:
        interval = f"COALESCE({special[0]}, {interval})"
    return f"CASE WHEN {missing} THEN 1 ELSE {interval} END", search
