"""A small builder of ONNX graphs. A value is its name, and an array stands for a constant."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from hashlib import sha256
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Value: TypeAlias = str
Constants: TypeAlias = dict[tuple[str, tuple[int, ...], bytes], onnx.TensorProto]
ML_DOMAIN = "ai.onnx.ml"
_SHARED_BYTES = 2**16
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


def int64(values: int | Sequence[int] | NDArray[Any]) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def column(values: Sequence[float] | NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """One number for each row of a [rows, N] value."""
    return np.array(values, dtype)[:, None]


def declare(name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


@dataclass
class Shared:
    """What a graph and its subgraphs have in common: one namespace, and one copy of each large constant."""

    taken: Collection[str]
    numbers: "count[int]" = field(default_factory=count)
    constants: Constants = field(default_factory=dict)
    constant_bytes: int = 0
    widest: int = 0  # bytes for each row in the largest value so far


class Graph:
    def __init__(self, shared: Shared, few_rows: bool = False) -> None:
        self.shared = shared
        self.few_rows = few_rows  # then the number of nodes matters, and not the work that they do
        self._constants: Constants = {}
        self.nodes: list[onnx.NodeProto] = []

    def name(self, stem: str) -> Value:
        while (name := f"{stem}_{next(self.shared.numbers)}") in self.shared.taken:
            pass
        return name

    def constant(self, array: NDArray[Any]) -> Value:
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = (array.dtype.str, array.shape, sha256(content).digest())
        # Small ones stay local, since each value that a subgraph takes from outside costs time on every call.
        home = self.shared.constants if len(content) >= _SHARED_BYTES else self._constants
        if key not in home:
            home[key] = numpy_helper.from_array(array, self.name("constant"))
            self.shared.constant_bytes += len(content)
        return home[key].name

    def __call__(self, operator: str, *inputs: Value | NDArray[Any], **attributes: Any) -> Value:
        return self.several(operator, 1, *inputs, **attributes)[0]

    def several(self, operator: str, n_outputs: int, *inputs: Value | NDArray[Any], **attributes: Any) -> list[Value]:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        outputs = [self.name(operator) for _ in range(n_outputs)]
        for key, given in attributes.items():
            if isinstance(given, np.ndarray):
                attributes[key] = numpy_helper.from_array(given)
        domain = ML_DOMAIN if operator in _ML_OPERATORS else None
        self.nodes.append(helper.make_node(operator, names, outputs, outputs[0], domain=domain, **attributes))
        return outputs

    def rename(self, value: Value, name: str) -> None:
        """Gives its name to a value that no node reads yet."""
        for node in self.nodes:
            node.output[:] = [name if output == value else output for output in node.output]

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: Value, *shape: int) -> Value:
        return self("Reshape", value, int64(shape))

    def transpose(self, value: Value, narrow_shape: tuple[int, int] | None = None) -> Value:
        """Of a matrix. Where one of its sides is 1, `narrow_shape` is the result's, and nothing has to move."""
        return self.reshape(value, *narrow_shape) if narrow_shape else self("Transpose", value, perm=[1, 0])

    def add(self, values: Iterable[Value]) -> Value:
        return reduce(partial(self, "Add"), values)

    def concat(self, values: Sequence[Value], axis: int = 0) -> Value:
        return values[0] if len(values) == 1 else self("Concat", *values, axis=axis)

    def rows(self, value: Value, height: int, chosen: Sequence[int] | NDArray[Any]) -> Value:
        """The chosen rows of a [height, N] value."""
        return value if np.array_equal(chosen, np.arange(height)) else self("Gather", value, int64(chosen))

    def note_width(self, bytes_per_row: int) -> None:
        self.shared.widest = max(self.shared.widest, bytes_per_row)

    def subgraph(self, few_rows: bool = False) -> "Graph":
        return Graph(self.shared, few_rows)

    def proto(
        self, name: str, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, list(self._constants.values()))
