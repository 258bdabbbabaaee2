"""ONNX's operators on one observation, written with the graph's operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from martlet.errors import require
from martlet.formats import activations
from martlet.formats.limits import volume
from martlet.formats.onnx_writer import OPERATORS
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder, Value, Wires


@dataclass(frozen=True, eq=False)
class _Positive(Wires):
    """The truth of `margin > 0`, which a `select` tests by itself."""

    margin: Value


class _Choice(Wires):
    """What ArgMax gives: whole numbers."""


def _greater(b: Builder, x: Value, y: Value) -> Wires:
    truth = b.apply("less", y, x)
    plain = not isinstance(y, Wires) and not np.any(y) and truth.shape == b.ids(x).shape
    return _Positive(truth.ids, x) if plain else truth


def _where(b: Builder, test: Value, x: Value, y: Value) -> Value:
    if not isinstance(test, Wires):
        return b.move(lambda *ids: np.where(test, *ids), x, y)
    return b.apply("select", test.margin if isinstance(test, _Positive) else test, x, y)


def _affine(b: Builder, x: Wires, matrix: Array, bias: Any = 0.0) -> Wires:
    """x @ matrix + bias, for one row x."""
    require(isinstance(x, Wires) and not isinstance(matrix, Wires), "a layer is not of the form x @ weights")
    require(matrix.ndim == 2 and x.ids.size == len(matrix), "a layer's sizes do not match")
    return Wires(b.linear(matrix.T, x, np.ravel(bias)).ids.reshape(*x.shape[:-1], -1))


def _gemm(b: Builder, x: Wires, matrix: Array, bias: Any = None, **given: Any) -> Wires:
    plain = (
        given.get("alpha", 1) == 1 and not given.get("transA") and (bias is None or given.get("beta", 1) == 1)
    )
    require(plain and not isinstance(bias, Wires), "it has a Gemm node that is not a plain layer")
    return _affine(b, x, matrix.T if given.get("transB") else matrix, 0.0 if bias is None else bias)


def _clip(b: Builder, x: Value, low: Any = None, high: Any = None, **given: Any) -> Value:
    for op, limit in (("max", given.get("min", low)), ("min", given.get("max", high))):
        if limit is not None and (isinstance(limit, Wires) or np.isfinite(limit).any()):
            x = b.apply(op, x, limit)
    return x


def _cast(b: Builder, x: Wires, to: int, **_: Any) -> Wires:
    whole = isinstance(x, _Choice) and to in (TensorProto.INT32, TensorProto.INT64)
    require(whole or to == TensorProto.FLOAT, "it casts to a type other than float32")
    return Wires(x.ids)


def _argmax(b: Builder, x: Wires, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Wires:
    require(not select_last_index, "its ArgMax takes the last of equal scores")
    choice = b.argmax(Wires(np.moveaxis(x.ids, axis, 0)))
    return _Choice(np.expand_dims(choice.ids, axis) if keepdims else choice.ids)


def _slice(ids: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    at = [slice(None)] * ids.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        at[axis] = slice(starts[i], ends[i], None if steps is None else steps[i])
    return ids[tuple(at)]


def _axes(axes: Any) -> Any:
    return None if axes is None else tuple(np.ravel(axes).tolist())


def _move(function: Callable[..., Array]) -> Callable[..., Value]:
    def rule(b: Builder, x: Value, *args: Any, **given: Any) -> Value:
        require(not any(isinstance(arg, Wires) for arg in args), "an index depends on the observation")
        return b.move(lambda ids: function(ids, *args, **given), x)

    return rule


def _divide(b: Builder, x: Value, y: Value) -> Wires:
    require(
        all(isinstance(v, Wires) or np.asarray(v).dtype.kind == "f" for v in (x, y)), "it divides integers"
    )
    return b.apply("div", x, y)


def _elementwise(op: str) -> Callable[..., Value]:
    return lambda b, *args: b.apply(op, *args)


def _chained(op: str) -> Callable[..., Value]:
    return lambda b, *args: reduce(lambda x, y: b.apply(op, x, y), args)


CHAINED = {"Max": "max", "Min": "min", "Sum": "add"}
BROADCASTING: dict[str, Callable[..., Value]] = {
    **{operator: _elementwise(op) for op, operator in OPERATORS.items()},
    **{operator: _chained(op) for operator, op in CHAINED.items()},
    **{name: activations.BY_NAME[name] for name in ("Identity", "Mish", "Softsign")},
    "LeakyRelu": activations.leaky_relu,
    "PRelu": activations.leaky_relu,
    "Elu": activations.elu,
    "Celu": activations.celu,
    "Selu": activations.selu,
    "HardSigmoid": lambda b, x, alpha=0.2, beta=0.5: activations.hard_sigmoid(b, x, alpha, beta),
    "HardSwish": activations.BY_NAME["Hardswish"],
    "Div": _divide,
    "Reciprocal": lambda b, x: b.apply("div", 1.0, x),
    "Clip": _clip,
    "Cast": _cast,
    "Greater": _greater,
    "GreaterOrEqual": lambda b, x, y: b.apply("at_most", y, x),
    "Where": _where,
}
RULES: dict[str, Callable[..., Value]] = {
    **BROADCASTING,
    "Gemm": _gemm,
    "MatMul": _affine,
    "ArgMax": _argmax,
    "Shape": lambda b, x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Concat": lambda b, *xs, axis: b.move(lambda *ids: np.concatenate(ids, axis), *xs),
    "Reshape": _move(lambda x, shape, **_: x.reshape([n or x.shape[i] for i, n in enumerate(shape)])),
    "Flatten": _move(lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1)),
    "Squeeze": _move(lambda x, axes=None: x.squeeze(_axes(axes))),
    "Unsqueeze": _move(lambda x, axes: np.expand_dims(x, _axes(axes))),
    "Transpose": _move(lambda x, perm=None: x.transpose(perm)),
    "Expand": _move(lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))),
    "Gather": _move(lambda x, at, axis=0: np.take(x, at, axis)),
    "Slice": _move(_slice),
}
ON_CONSTANTS = ("Constant", "ConstantOfShape", "CastLike", "Equal", "Not", "And", "Or", "ReduceProd", "Size")
"""Further operators, for values that do not depend on the observation."""


def size(operator: str, args: list[Any], given: dict[str, Any]) -> int:
    """At least the number of elements in an operator's result, found without computing it."""
    shapes = [arg.shape for arg in args if arg is not None]
    sizes = [volume(shape) for shape in shapes]
    if operator in ("Expand", "ConstantOfShape"):
        return volume(np.broadcast_shapes(*shapes[:-1], tuple(args[-1])))
    if operator in (*BROADCASTING, "Equal", "And", "Or"):
        steps = len(shapes) - 1 if operator in CHAINED else 1
        return volume(np.broadcast_shapes(*shapes)) * max(steps, 1)
    if operator == "Gather":
        return sizes[1] * sizes[0] // shapes[0][given.get("axis", 0)]
    if operator in ("Gemm", "MatMul"):  # a layer keeps a copy of its weights
        return sizes[1] if isinstance(args[0], Wires) else sizes[0] * sizes[1]
    return sum(sizes)
