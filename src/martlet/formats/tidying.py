"""Bring a graph from outside into a policy's form, which ONNX holds exactly and the prover is fastest on.

Constants become float32 numbers. A bias joins its layer, max(x, 0) becomes `relu`, and steps that change
nothing go.
"""

from typing import Any

import numpy as np

from martlet.errors import require
from martlet.formats.activations import clip
from martlet.kernel.graph import Graph, Node
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder, Value, Wires

_LARGEST = float(np.finfo(np.float32).max)
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}
_PI = float(np.float32(np.pi))


def tidy(graph: Graph) -> Graph:
    b = Builder(*graph.inputs)
    values: list[Any] = list(b.inputs)
    unbiased: dict[Wires, tuple[Array, Wires]] = {}
    for node in graph.nodes:
        values.append(_rebuild(b, node, [values[arg] for arg in node.args], unbiased))
    if not isinstance(values[-1], Wires):  # ONNX takes the size of the batch from the observation
        values.append(b.linear(np.zeros((graph.size, *graph.inputs)), b.inputs[0], _single(values[-1])))
    return b.graph(values[-1])


@np.errstate(over="ignore")
def _single(value: Any) -> Any:
    if isinstance(value, Wires):
        return value
    rounded = np.asarray(value, np.float32)
    require(np.isfinite(rounded).all(), "it holds a number that is NaN, infinite or too large for float32")
    return rounded


def _rebuild(b: Builder, node: Node, args: list[Any], unbiased: dict[Wires, tuple[Array, Wires]]) -> Value:
    op = node.op
    if op == "const":
        return node.data[0]
    if op in ("max", "min", "less", "at_most"):  # as a limit, the largest float does the job of infinity
        args = [arg if isinstance(arg, Wires) else np.clip(arg, -_LARGEST, _LARGEST) for arg in args]
    args = [_single(arg) for arg in args]
    if op == "gather":
        return b.move(lambda *ids: np.concatenate(ids)[node.data[0]], *args)
    if not any(isinstance(arg, Wires) for arg in args):  # the tracer leaves a few of these; files leave none
        from martlet.model.evaluator import OPERATIONS

        return node.data[0] @ args[0] + node.data[1] if op == "linear" else np.asarray(OPERATIONS[op](*args))
    if op == "linear":
        matrix, bias = map(_single, node.data)
        y = b.linear(matrix, args[0], bias)
        if not bias.any():
            unbiased[y] = matrix, args[0]
        return y
    x, *rest = args[::-1] if op in ("add", "mul", "max") and not isinstance(args[0], Wires) else args
    if len(rest) == 1 and not isinstance(constant := rest[0], Wires):
        if op in _NEUTRAL and (constant == _NEUTRAL[op]).all():
            return x
        if op in ("add", "sub") and x in unbiased:  # only once, since it copies the weights
            return b.linear(*unbiased.pop(x), constant if op == "add" else -constant)
        if op == "pow" and (constant == 2).all():  # the kernel's `pow` takes no negative base
            return b.apply("square", x)
        if op == "max" and not constant.any():
            return b.apply("relu", x)
    return _mod(b, *args) if op == "mod" else _atan2(b, *args) if op == "atan2" else b.apply(op, *args)


def _mod(b: Builder, x: Value, period: Value) -> Value:
    y = b.apply("sub", x, b.apply("mul", period, b.apply("floor", b.apply("div", x, period))))
    if isinstance(period, Wires):
        return y
    return clip(b, y, np.minimum(period, 0), np.maximum(period, 0))  # keeps the range exact


def _atan2(b: Builder, y: Any, x: Any) -> Value:
    """atan(y / x), turned by ±π on the left, where |x| > |y|; elsewhere sign(y) π/2 - atan(x / y)."""
    require(
        isinstance(y, Wires) and isinstance(x, Wires), "it takes `atan2` of a constant (write atan(y / x))"
    )
    height, width = b.apply("abs", y), b.apply("abs", x)

    def angle(rise: Value, run: Value, length: Value) -> Value:
        return b.apply("atan", b.apply("div", rise, b.apply("select", length, run, 1.0)))

    turn = b.apply("select", x, 0.0, b.apply("select", b.apply("neg", y), -_PI, _PI))
    steep = b.apply("sub", b.apply("mul", b.apply("sign", y), _PI / 2), angle(x, y, height))
    return b.apply("select", b.apply("sub", width, height), b.apply("add", angle(y, x, width), turn), steep)
