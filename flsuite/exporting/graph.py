"""An ONNX graph, written as NumPy's arithmetic is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import compose, helper, numpy_helper

from flsuite import __version__

OPSET = 18
_IR_VERSION = 10  # the library's default is newer than most runtimes read


class Graph:
    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="flsuite")
        self._names = (f"v{number}" for number in count())

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> "Value":
        """`shape` is that of one row."""
        self.proto.input.append(_declared(name, dtype, shape))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: "Value", shape: Sequence[int]) -> None:
        self.proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self.proto.output.append(_declared(name, value.dtype, shape))

    def constant(self, given: "Value | ArrayLike", dtype: DTypeLike | None = None) -> "Value":
        if isinstance(given, Value):
            return given
        array, name = np.asarray(given, dtype), next(self._names)
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype)

    def node(self, kind: str, inputs: Sequence[Any], dtype: DTypeLike, **settings: Any) -> "Value":
        names, name = [self.constant(each).name for each in inputs], next(self._names)
        self.proto.node.append(helper.make_node(kind, names, [name], **settings))
        return Value(self, name, np.dtype(dtype))

    def through(self, other: onnx.GraphProto, x: "Value") -> "Value":
        """The float32 output of another graph, which has one input and one output."""
        other = compose.add_prefix_graph(other, f"{next(self._names)}/")
        self.proto.node.append(helper.make_node("Identity", [x.name], [other.input[0].name]))
        self.proto.node.extend(other.node)
        self.proto.initializer.extend(other.initializer)
        return Value(self, other.output[0].name, np.dtype(np.float32))

    def model(self, description: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            self.proto,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="flsuite",
            producer_version=__version__,
            doc_string=description,
        )
        helper.set_model_props(model, dict(metadata))
        return model


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. An array that it meets in arithmetic takes its type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def op(
        self, kind: str, *others: Any, gives: DTypeLike | None = None, **settings: Any
    ) -> "Value":
        """Any of ONNX's operators, with this as its first input."""
        dtype = self.dtype if gives is None else gives
        return self.graph.node(kind, [self, *others], dtype, **settings)

    def _with(self, kind: str, other: Any, gives: DTypeLike | None = None) -> "Value":
        return self.op(kind, self.graph.constant(other, self.dtype), gives=gives)

    def __add__(self, other: Any) -> "Value":
        return self._with("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._with("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._with("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._with("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self._with("MatMul", other)

    def __and__(self, other: Any) -> "Value":
        return self._with("And", other)

    def __or__(self, other: Any) -> "Value":
        return self._with("Or", other)

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __gt__(self, other: Any) -> "Value":
        return self._with("Greater", other, bool)

    def __ge__(self, other: Any) -> "Value":
        return self._with("GreaterOrEqual", other, bool)

    def __le__(self, other: Any) -> "Value":
        return self._with("LessOrEqual", other, bool)

    def __getitem__(self, index: "Value") -> "Value":
        return self.op("Gather", index)

    def equals(self, other: Any) -> "Value":
        return self._with("Equal", other, bool)

    def at_least(self, other: Any) -> "Value":
        return self._with("Max", other)

    def at_most(self, other: Any) -> "Value":
        return self._with("Min", other)

    def is_nan(self) -> "Value":
        return self.op("IsNaN", gives=bool)

    def unless(self, condition: "Value", other: Any) -> "Value":
        """With the other's values where the condition holds."""
        inputs = [condition, self.graph.constant(other, self.dtype), self]
        return self.graph.node("Where", inputs, self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        return self if self.dtype == dtype else self.op("Cast", gives=dtype, to=_type(dtype))

    def columns(self, places: ArrayLike) -> "Value":
        return self.op("Gather", np.asarray(places, np.int64), axis=1)

    def pick(self, places: "Value") -> "Value":
        """From each row, the columns that the same row of `places` names."""
        return self.op("GatherElements", places, axis=1)

    def reshape(self, *shape: int) -> "Value":
        """Each row by itself."""
        return self.op("Reshape", np.array([0, *shape], np.int64))

    def sum(self, *, keepdims: bool = True) -> "Value":
        """Within each row."""
        return self.op("ReduceSum", np.array([1], np.int64), keepdims=int(keepdims))


def side_by_side(parts: Sequence[Value]) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=1)


def _declared(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _type(dtype), ["rows", *shape])


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
