"""Reads a factor of a formula, such as `np.minimum(age, 70)`, as steps and straight pieces of one column."""

import ast
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from tablewright_runtime.errors import TablewrightError

_SAME_VALUES = ("I", "C", "fillna", "asarray", "array", "Categorical")
_RESCALINGS = ("center", "standardize", "scale")
_CAPS = ("minimum", "maximum", "fmin", "fmax", "clip")


@dataclass(frozen=True)
class Pieces:
    """How an expression depends on its column."""

    column: str
    sloped: bool = True
    line: tuple[float, float] | None = (1.0, 0.0)  # (a, b), if it is a * x + b wherever it is not flat
    cuts: frozenset[float] = frozenset()
    labels: tuple[Any, ...] = ()  # values that it singles out

    @property
    def follows_column(self) -> bool:
        return self.sloped and self.line == (1.0, 0.0)


class _NotPiecewise(Exception):
    pass


def pieces_of(factor: str, columns: Collection[str], namespace: Mapping[str, Any]) -> Pieces | None:
    """None for a factor that reads no column. `namespace` holds the formula's other names, such as a list of edges."""
    if factor in columns:
        return Pieces(factor)
    try:
        tree = ast.parse(re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", factor.strip()), mode="eval")
        return _Reader(columns, namespace).read(tree.body)
    except (_NotPiecewise, SyntaxError):
        raise not_piecewise(factor) from None
    except NameError as error:
        raise TablewrightError(
            f"The formula's {factor} uses {error.name!r}, which the fitted model does not keep. "
            "Write its value into the formula, and fit again."
        ) from None


def not_piecewise(factor: str) -> TablewrightError:
    return TablewrightError(
        f"The formula's {factor} is not made of bands and straight lines in one column, so no table holds it exactly. "
        "Compute it as a column of the data and fit on that, or band it with pd.cut."
    )


def _above(number: float) -> float:
    return math.nextafter(number, math.inf)


@dataclass(frozen=True)
class _Reader:
    columns: Collection[str]
    namespace: Mapping[str, Any]

    def read(self, node: ast.expr) -> Pieces | None:
        if (name := self._column(node)) is not None:
            return Pieces(name)
        if not self._reads_column(node):
            return None
        match node:
            case ast.Compare(left, [operator], [right]):
                return self._comparison(left, operator, right)
            case ast.BinOp(left, operator, right):
                return self._arithmetic(left, operator, right)
            case ast.UnaryOp(ast.USub(), operand):
                return self._arithmetic(ast.Constant(0), ast.Sub(), operand)
            case ast.UnaryOp(ast.Invert() | ast.UAdd(), operand):
                return self.read(operand)
            case ast.Call(function, arguments, keywords):
                if isinstance(function, ast.Attribute) and self._reads_column(function.value):
                    arguments = [function.value, *arguments]
                name = function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
                return self._call(name, arguments, {keyword.arg: keyword.value for keyword in keywords})
        raise _NotPiecewise

    def _column(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(name) if name in self.columns:
                return name
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return name
        return None

    def _reads_column(self, node: ast.AST) -> bool:
        called = {id(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
        return any(self._column(part) is not None for part in ast.walk(node) if id(part) not in called)

    def _constant(self, node: ast.expr) -> Any:
        """The library has evaluated this same text, in this same namespace, whenever it predicted."""
        if self._reads_column(node):
            raise _NotPiecewise
        return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval"), {}, self.namespace)

    def _number(self, node: ast.expr) -> float:
        if not isinstance(value := self._constant(node), Real):
            raise _NotPiecewise
        return float(value)

    def _joined(self, nodes: Sequence[ast.expr]) -> Pieces:
        parts = [part for node in nodes if (part := self.read(node))]
        if len({part.column for part in parts}) != 1:
            raise _NotPiecewise
        lines = {part.line for part in parts if part.sloped}
        cuts, labels = frozenset().union(*(p.cuts for p in parts)), tuple(v for p in parts for v in p.labels)
        return Pieces(parts[0].column, bool(lines), lines.pop() if len(lines) == 1 else None, cuts, labels)

    def _steps(self, operand: Pieces, cuts: Sequence[float] = (), labels: Sequence[Any] = ()) -> Pieces:
        """A test of a computed number would have its edge moved by rounding, so only the column itself is taken."""
        if not operand.sloped:
            return operand
        if not operand.follows_column:
            raise _NotPiecewise
        return Pieces(operand.column, False, None, operand.cuts | set(cuts), (*operand.labels, *labels))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Pieces:
        operand, is_left = self._joined([left, right]), self._reads_column(left)
        other = right if is_left else left
        if not operand.sloped:
            return operand
        if isinstance(operator, ast.Eq | ast.NotEq):
            return self._steps(operand, labels=[self._constant(other)])
        edge = self._number(other)
        return self._steps(operand, [_above(edge) if isinstance(operator, ast.Gt | ast.LtE) == is_left else edge])

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Pieces:
        whole, first, second = self._joined([left, right]), self.read(left), self.read(right)
        first_sloped, second_sloped = (part is not None and part.sloped for part in (first, second))
        is_linear = (
            isinstance(operator, ast.Add | ast.Sub)
            or (isinstance(operator, ast.Mult) and not (first_sloped and second_sloped))
            or (isinstance(operator, ast.Div) and not second_sloped)
        )
        if whole.sloped and not is_linear:
            raise _NotPiecewise
        if whole.line is None or (first and second):
            return replace(whole, line=None)
        (a, b), number = whole.line, self._number(right if first else left)
        match operator:
            case ast.Add():
                return replace(whole, line=(a, b + number))
            case ast.Sub():
                return replace(whole, line=(a, b - number) if first else (-a, number - b))
        factor = number if isinstance(operator, ast.Mult) else 1 / number
        return replace(whole, line=(a * factor, b * factor) if factor else None)

    def _call(self, name: str, arguments: list[ast.expr], keywords: dict[str | None, ast.expr]) -> Pieces:
        nodes = [*arguments, *keywords.values()]
        whole, constants = self._joined(nodes), [node for node in nodes if not self._reads_column(node)]
        if name in _RESCALINGS:
            return replace(whole, line=None)
        if name in _SAME_VALUES or name == "where" or not whole.sloped:
            return whole
        if len(nodes) - len(constants) > 1:
            raise _NotPiecewise

        def option(keyword: str, position: int, default: Any = None) -> Any:
            node = keywords.get(keyword, arguments[position] if position < len(arguments) else None)
            return default if node is None else self._constant(node)

        if name == "astype" and option("dtype", 1) in ("category", "float", "float64", float):
            return whole
        if name in (*_CAPS, "abs") and whole.line is not None:
            a, b = whole.line
            bounds = [0.0] if name == "abs" else [self._number(n) for n in constants if self._constant(n) is not None]
            cuts = whole.cuts | {(bound - b) / a for bound in bounds}
            return replace(whole, cuts=cuts, line=None if name == "abs" else whole.line)
        if name in ("cut", "digitize") and np.ndim(edges := option("bins", 1)) == 1:
            if not all(isinstance(edge, Real) for edge in edges):
                raise _NotPiecewise
            edges, closed_right = sorted(map(float, edges)), option("right", 2, name == "cut")
            kept = int(name == "cut" and option("include_lowest", 6, False))
            return self._steps(whole, [*edges[:kept], *map(_above, edges[kept:])] if closed_right else edges)
        if name == "between" and option("inclusive", 3, "both") == "both":
            return self._steps(whole, [float(option("left", 1)), _above(option("right", 2))])
        if (
            name in ("isin", "map")
            and len(constants) == 1
            and isinstance(listed := self._constant(constants[0]), Collection)
        ):
            return self._steps(whole, labels=list(listed.keys() if name == "map" else listed))  # type: ignore[attr-defined]
        if name in ("isna", "isnull", "isnan", "notna", "notnull"):
            return self._steps(whole)
        raise _NotPiecewise
