"""The names that the header declares."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tablewright.targets.c.spelling import comment, identifiers
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.outputs import Output

_SHOWN_COLUMNS = 30


class Field(NamedTuple):
    name: str
    is_text: bool
    remark: str


class Call(NamedTuple):
    """The functions of one output."""

    stem: str
    size_macro: str
    size: int
    element: str
    remark: str
    base: str
    takes_exposure: bool


class Layout(NamedTuple):
    """One way to hand over a batch, and so one function of each output."""

    suffix: str
    type: str
    name: str

    @property
    def parameter(self) -> str:
        return self.type + self.name


LAYOUTS = (
    Layout("batch", "const double *", "rows"),
    Layout("columns", "const double *const *", "columns"),
    Layout("batch_float", "const float *", "rows"),
    Layout("columns_float", "const float *const *", "columns"),
)


def fields_of(features: Sequence[Feature]) -> list[Field]:
    names = identifiers([feature.name for feature in features])
    return [Field(name, isinstance(f, TextFeature), comment(f.name)) for name, f in zip(names, features, strict=True)]


def call_of(output: Output, prefix: str, exposure: str | None) -> Call:
    columns = ", ".join(output.columns[:_SHOWN_COLUMNS]) + (", ..." if len(output.columns) > _SHOWN_COLUMNS else "")
    return Call(
        stem=f"{prefix}_{'predict' if output.name == 'prediction' else output.name}",
        size_macro=f"{prefix.upper()}_{output.name.upper()}_SIZE",
        size=prod(output.shape),
        element="const char *" if output.is_text else "double ",
        remark=comment(columns),
        base=", ".join(f"{number:.17e}" for number in output.base),
        takes_exposure=exposure is not None and output.name == "prediction",
    )
