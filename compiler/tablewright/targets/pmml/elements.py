"""XML elements, PMML's expressions, and the fields that hold their results."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeAlias
from xml.etree.ElementTree import Element

from tablewright_runtime.errors import TablewrightError

# A text stands for the field of that name, and a number for itself.
Expression: TypeAlias = Element | str | float
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, /, *children: Element, text: str | None = None, **attributes: object) -> Element:
    """An attribute that is None is left out."""
    made = Element(tag, {name: _checked(str(value)) for name, value in attributes.items() if value is not None})
    made.extend(children)
    made.text = text and _checked(text)
    return made


def _checked(text: str) -> str:
    if _NOT_XML.search(text):
        raise TablewrightError(f"{text!r} holds a control character, which PMML cannot. Rename it.")
    return text


def expression(part: Expression) -> Element:
    if isinstance(part, Element):
        return part
    if isinstance(part, str):
        return element("FieldRef", field=part)
    return element("Constant", text=str(part), dataType="integer" if isinstance(part, int) else "double")


def apply(function: str, *arguments: Expression) -> Element:
    return element("Apply", *map(expression, arguments), function=function)


def variadic(function: str, arguments: Sequence[Expression]) -> Expression:
    """Such as sum or max, of one argument or more."""
    return apply(function, *arguments) if len(arguments) > 1 else arguments[0]


def joined(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) > 1:
        return element("CompoundPredicate", *predicates, booleanOperator=operator)
    return predicates[0] if predicates else element("True" if operator == "and" else "False")


def graded(field: str, ends: Sequence[float | None], texts: Sequence[str]) -> Element:
    """`texts[i]`, where `ends[i] <= field < ends[i + 1]`, and otherwise missing. None is an open end."""
    bins = (
        element("DiscretizeBin", element("Interval", closure="closedOpen", leftMargin=a, rightMargin=b), binValue=text)
        for (a, b), text in zip(pairwise(ends), texts, strict=True)
    )
    return element("Discretize", *bins, field=field, dataType="string")


def typed(data_type: str) -> dict[str, str]:
    return {"optype": "continuous" if data_type in ("double", "integer") else "categorical", "dataType": data_type}


class Fields:
    """Derived fields, under names that no input or output has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self.derived: list[Element] = []

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add(self, name: str, value: Expression, data_type: str = "double") -> str:
        name = self.free_name(name)
        self.derived.append(element("DerivedField", expression(value), name=name, **typed(data_type)))
        return name
