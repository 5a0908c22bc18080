"""The plain style: a named CASE for each table, with a line for each band."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tablewright.targets.c.spelling import identifiers
from tablewright.targets.sql.binning import labels_by_number, reading_steps, value_name
from tablewright.targets.sql.conditions import all_of, alternatives
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum, match
from tablewright.targets.sql.plain_tables import PlainSum, PlainTable
from tablewright.targets.sql.steps import Step
from tablewright.targets.sql.summing import slope_term
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import Channel

# For each sum: how the names of its CASEs start, and what they are.
_KINDS = {
    "raw": ("value", "Each table's value on the link scale."),
    "points": ("points", "Each table's points."),
    "contributions": ("share", "What each table adds to a feature's contribution."),
    "reasons": ("shortfall", "What each table adds to a reason's shortfall in points."),
    "unknowns": ("unknown", "1 for each input that training never saw."),
}
_LONGEST_NAME = 52
_LONGEST_REMARK = 120
_LARGEST_BARE = 100_000  # so that a sum of whole numbers stays within 32 bits
_FLAT_SUM = 50  # terms with no parentheses, well within the depth that engines allow
_ALIGNED = 60  # characters of a condition
_STARTS_A_VARIABLE = re.compile(r"\\|\$(?!\d)")  # in some engine or client, even within a comment


class PlainWriter:
    """Adds the steps of each sum to `steps`, as `SumWriter` does."""

    def __init__(self, model: Model, dialect: Dialect, steps: list[Step]) -> None:
        self._model, self._dialect, self._steps = model, dialect, steps
        self._taken: set[str] = set()
        self._inputs = [self._name("x", name) for name in model.feature_names]

    def read(self, sources: Mapping[int, str], inputs: Step) -> None:
        """Gives each feature a column that is named after it, in which missing is NULL and a label is text."""
        dialect, names = self._dialect, {column: self._inputs[column] for column in sources}
        labels = Step("labels", "Labels that a loader took for numbers or booleans, as the model has them.")
        for column, source in sources.items():
            feature, number = self._model.features[column], f"_n{column + 1}"
            if isinstance(feature, TextFeature) and dialect.text_as_number and (numbered := labels_by_number(feature)):
                inputs.columns[number] = dialect.text_as_number.format(x=source)
                texts = [dialect.label.format(dialect.string(label)) for label in numbered.values()]
                found = match(number, list(map(dialect.double, numbered)), texts, ordered=True, by_value=False)
                labels.columns[names[column]] = f"COALESCE({found}, {value_name(column)})"
                labels.texts.add(names[column])
                names[column] = value_name(column)
        later = reading_steps(self._model, sources, names, inputs, dialect)
        if dialect.missing != "{x} IS NULL" and not dialect.nan_is_unordered:
            for step in (inputs, *later):
                for name in step.columns.keys() & {*names.values()} - step.texts:
                    step.columns[name] = f"NULLIF({step.columns[name]}, {dialect.nan})"
        self._steps += [*later, labels]

    def add(self, plain: PlainSum, name: str, output: Output) -> list[str]:
        """Gives the SQL of each of the sum's outputs."""
        (kind, note), dialect = _KINDS[name], self._dialect
        titles = self._titles(output, len(plain.intercept))
        cases = Step(f"{name}_tables", f"{note} The first line that holds applies.")
        terms: dict[Channel, list[str]] = defaultdict(list)
        for table in plain.tables:
            about = " x ".join(plain.features[column].name for column in table.columns)
            for channel, values in zip(table.channels, table.values.T.tolist(), strict=True):
                parts = [about] if titles[channel.output] in ("", about) else [titles[channel.output], "in", about]
                if channel.part != "value":
                    parts = [channel.part, "of", plain.features[channel.column].name, "in", about]
                    parts += ["for", titles[channel.output]] * bool(titles[channel.output])
                terms[channel].append(column := self._name(kind, " ".join(parts)))
                cases.columns[column] = self._case(plain, table, values, " ".join(parts))
        totals, results = Step(f"{name}_sum", "The base plus one line from each table."), []
        for number, (base, title) in enumerate(zip(plain.intercept, titles, strict=True)):
            addends = terms[Channel(number)] + [
                self._slope(plain, channel, terms)
                for channel in dict.fromkeys(c._replace(part="slope") for c in list(terms) if c.part != "value")
                if channel.output == number
            ]
            if output.ranking and 2 * number >= len(titles) and not addends:
                results.append(self._number(base))
                continue
            added = balanced_sum([self._number(base)] * (base != 0 or not addends) + addends, _FLAT_SUM)
            results.append(self._name("total", f"{kind if title else name} {title}"))
            totals.columns[results[-1]] = f"CAST({added} AS {dialect.double_type})"
        self._steps += [cases, totals]
        return results

    def _titles(self, output: Output, count: int) -> Sequence[str]:
        if output.ranking:
            texts = output.ranking.texts[: count // 2]
            return [*texts, *(f"code of {text}" for text in texts)]
        return [column.partition("_")[2] for column in output.columns]

    def _case(self, plain: PlainSum, table: PlainTable, values: Sequence[float], title: str) -> str:
        lines = []
        for line, value in zip(table.lines, values, strict=True):
            tests = [
                alternatives(self._inputs[column], plain.features[column], inside, self._dialect)
                for column, inside in line.bins.items()
                if not inside.all()
            ]
            if all(tests):  # or else no row can reach it
                lines.append((f"WHEN {all_of(tests)}", self._number(value), _remark(line.words)))
        if len(lines) == 1:
            return lines[0][1]
        *others, (_, last, remark) = lines
        width = max((len(test) for test, _, _ in others if len(test) <= _ALIGNED), default=0)
        digits = max(len(value) for _, value, _ in lines)
        written = [f"{test:<{width}} THEN {value:>{digits}}{words}" for test, value, words in others]
        written.append(f"{'ELSE':<{width + 5}} {last:>{digits}}{remark}")
        return f"CASE{_remark(title)}\n      " + "\n      ".join(written) + "\n    END"

    def _slope(self, plain: PlainSum, channel: Channel, terms: Mapping[Channel, list[str]]) -> str:
        feature, x, dialect = plain.features[channel.column], self._inputs[channel.column], self._dialect
        assert isinstance(feature, NumericFeature)
        slopes, offsets = (terms.get(channel._replace(part=part), []) for part in ("slope", "offset"))
        ordinary = feature.bin(feature.examples()) >= feature.first_interval
        ordinary[feature.first_interval :] = True
        test = all_of([alternatives(x, feature, ordinary, dialect)])
        return f"CASE WHEN {test} THEN {slope_term(x, feature, slopes, offsets, dialect)} ELSE 0 END"

    def _number(self, value: float) -> str:
        return str(int(value)) if value.is_integer() and abs(value) <= _LARGEST_BARE else self._dialect.double(value)

    def _name(self, kind: str, title: str) -> str:
        """Distinct, in lower case, and with no need of quotes on any engine."""
        stem = name = identifiers([f"{kind}_{title}"])[0][:_LONGEST_NAME].rstrip("_")
        copy = 1
        while name in self._taken or "_" not in name:
            copy += 1
            name = f"{stem}_{copy}"
        self._taken.add(name)
        return name


def _remark(text: str) -> str:
    shown = _STARTS_A_VARIABLE.sub("?", "".join(c if c.isprintable() else " " for c in text)).strip()
    return f"  -- {shown[:_LONGEST_REMARK]}{'...' * (len(shown) > _LONGEST_REMARK)}" if shown else ""
