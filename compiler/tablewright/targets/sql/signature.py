"""What a scoring function takes and gives, whether it is written in SQL or in C."""

from collections.abc import Iterable
from typing import NamedTuple

from tablewright.targets.sql.request import Request, checked_name
from tablewright_runtime.errors import TablewrightError, TooLargeToExport
from tablewright_runtime.features import Feature, NumericFeature, TextFeature

_MOST_ARGUMENTS = {"postgres": 100, "sqlite": 127}
_LONGEST_NAME = 40


class Argument(NamedTuple):
    input: str  # the name of a feature, or of the exposure
    feature: Feature | None

    @property
    def is_text(self) -> bool:
        return isinstance(self.feature, TextFeature)

    @property
    def misreads_text(self) -> bool:
        """Whether training took 1.234 for 1234, where an engine's own conversion would not."""
        notation = self.feature.notation if isinstance(self.feature, NumericFeature) else None
        return notation is not None and "." in notation.separators


class Signature:
    """The arguments are the features that the outputs use, in the model's order, and then any exposure."""

    def __init__(self, request: Request, name: str) -> None:
        self.request, self.name, dialect = request, checked_name(name), request.dialect
        if request.keys:
            raise TablewrightError("A function has no keys to pass through. Leave them out, and select them beside it.")
        if len(name.encode()) > _LONGEST_NAME:
            raise TablewrightError(f"name={name!r} is too long for a function. Use at most {_LONGEST_NAME} bytes.")
        if len(request.inputs) > (most := _MOST_ARGUMENTS.get(dialect.name, len(request.inputs))):
            raise TooLargeToExport(
                f"The function needs {len(request.inputs)} arguments, and {dialect.title} allows {most}. "
                "Use form='view' (--form view), or fewer features."
            )
        features = dict(zip(request.model.feature_names, request.model.features, strict=True))
        self.arguments = [Argument(given, features.get(given)) for given in request.inputs]
        is_text = [output.is_text for output in request.outputs for _ in output.columns]
        self.results = dict(zip(request.result_names, is_text, strict=True))

    def argument_names(self, taken: Iterable[str]) -> list[str]:
        """Those of the inputs' columns. One that is `taken` by the function itself gets `_` in front."""
        request, names = self.request, []
        folded = str.lower if request.dialect.names_ignore_case else str
        used = set(map(folded, taken))
        for given in request.inputs:
            name = request.spellings[request.renamed.get(given, given)][-1]
            while folded(name) in used:
                name = f"_{name}"
            used.add(folded(name))
            names.append(name)
        return names

    def description(self) -> list[str]:
        """Lines for the header."""
        return [
            f"{number}. {argument.input!r} ({'text' if argument.is_text else 'number'})"
            for number, argument in enumerate(self.arguments, 1)
        ]

    def type_of(self, is_text: bool) -> str:
        return self.request.dialect.text_type if is_text else self.request.dialect.double_type

    def postgres_head(self) -> str:
        """One result is the function's value, and several are a record."""
        quote = self.request.dialect.quote
        named = zip(self.argument_names(self.results), self.arguments, strict=True)
        listed = [f"{quote(name)} {self.type_of(argument.is_text)}" for name, argument in named]
        listed += [f"OUT {quote(name)} {self.type_of(is_text)}" for name, is_text in self.results.items()]
        return f"CREATE FUNCTION {self.request.table(self.name)}(\n  " + ",\n  ".join(listed) + "\n)"

    def postgres_hash_function(self) -> str:
        name, model = self.request.table(f"{self.name}_hash"), self.request.model
        return f"CREATE FUNCTION {name}() RETURNS text LANGUAGE sql IMMUTABLE AS $$SELECT '{model.hash}'$$"
