"""Read a policy from an ONNX file, by following one observation through the nodes that its action needs."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from martlet.errors import InputError, require
from martlet.formats.onnx_writer import OPERATORS
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder, Value, Wires
from martlet.model.policy import Policy

_ELEMENTWISE = {operator: op for op, operator in OPERATORS.items()}
_LEAK = float(np.float32(0.01))  # LeakyRelu's default


def _affine(b: Builder, x: Wires, matrix: Array, bias: Any = 0.0) -> Wires:
    """x @ matrix + bias, for one row x."""
    require(isinstance(x, Wires) and not isinstance(matrix, Wires), "a layer is not of the form x @ weights")
    require(matrix.ndim == 2 and x.ids.size == len(matrix), "a layer's sizes do not match")
    return Wires(b.linear(matrix.T, x, np.ravel(bias)).ids.reshape(*x.shape[:-1], -1))


def _gemm(b: Builder, x: Wires, matrix: Array, bias: Any = None, **given: Any) -> Wires:
    plain = (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0)) == (1, 1, 0)
    require(plain and not isinstance(bias, Wires), "it has a Gemm node that is not a plain layer")
    return _affine(b, x, matrix.T if given.get("transB") else matrix, 0.0 if bias is None else bias)


def _clip(b: Builder, x: Value, low: Any = None, high: Any = None, **given: Any) -> Value:
    for op, limit in (("max", given.get("min", low)), ("min", given.get("max", high))):
        if limit is not None and (isinstance(limit, Wires) or np.isfinite(limit).all()):
            x = b.apply(op, x, limit)
    return x


def _cast(b: Builder, x: Value, to: int, **_: Any) -> Value:
    require(to == onnx.TensorProto.FLOAT, "it casts to a type other than float32")
    return x


def _reshape(b: Builder, x: Wires, shape: Array, **_: Any) -> Wires:
    return Wires(x.ids.reshape([size or x.shape[i] for i, size in enumerate(shape.tolist())]))


def _axes(axes: Any) -> Any:
    return None if axes is None else tuple(np.ravel(axes).tolist())


_OTHERS: dict[str, Callable[..., Value]] = {
    "Gemm": _gemm,
    "MatMul": _affine,
    "Clip": _clip,
    "Cast": _cast,
    "Reshape": _reshape,
    "Identity": lambda b, x: x,
    "Shape": lambda b, x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Flatten": lambda b, x, axis=1: Wires(x.ids.reshape(np.prod(x.shape[:axis], dtype=int), -1)),
    "Squeeze": lambda b, x, axes=None: Wires(x.ids.squeeze(_axes(axes))),
    "Unsqueeze": lambda b, x, axes: Wires(np.expand_dims(x.ids, _axes(axes))),
    "Concat": lambda b, *xs, axis: Wires(np.concatenate([x.ids for x in xs], axis)),
    "Gather": lambda b, x, at, axis=0: Wires(np.take(x.ids, at, axis)),
    "LeakyRelu": lambda b, x, alpha=_LEAK: b.apply(
        "sub", b.apply("relu", x), b.apply("mul", alpha, b.apply("relu", b.apply("neg", x)))
    ),
}


def _run(b: Builder, node: onnx.NodeProto, args: list[Any], opsets: dict[str, int]) -> Any:
    require(node.domain in ("", "ai.onnx"), f"it uses the operator `{node.domain}.{node.op_type}`")
    require(not node.op_type.startswith(("Random", "Multinomial", "Bernoulli")), "its actions are random")
    if not any(isinstance(arg, Wires) for arg in args):
        from onnx.reference import ReferenceEvaluator  # slow to load, and rarely needed

        return ReferenceEvaluator(node, opsets=opsets).run(None, dict(zip(node.input, args, strict=True)))[0]  # type: ignore[index]
    if op := _ELEMENTWISE.get(node.op_type):
        return reduce(lambda x, y: b.apply(op, x, y), args) if op in ("max", "min") else b.apply(op, *args)
    require(node.op_type in _OTHERS, f"it uses the operator `{node.op_type}`")
    return _OTHERS[node.op_type](b, *args, **{a.name: helper.get_attribute_value(a) for a in node.attribute})


def _convert(model: onnx.ModelProto) -> Policy:
    graph = model.graph
    values: dict[str, Any] = {"": None} | {
        tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
    }
    broken = [name for name, value in values.items() if name and np.isnan(value).any()]
    require(not broken, f"it holds NaN in {', '.join(broken)}")
    inputs = [entry for entry in graph.input if entry.name not in values]
    require(len(inputs) == 1 and graph.output, f"it has {len(inputs)} inputs, and a policy has one")
    kind = inputs[0].type.tensor_type
    require(kind.elem_type == onnx.TensorProto.FLOAT, "its input is not float32")
    shape = [axis.dim_value for axis in kind.shape.dim]
    shape = [1, *shape[1:]] if len(shape) > 1 else shape
    require(
        shape and 0 < np.prod(shape) == shape[-1] <= 2**16, "its input is not a flat vector of a fixed size"
    )
    b = Builder(shape[-1])
    values[inputs[0].name] = Wires(b.inputs[0].ids.reshape(shape))

    needed, nodes = {graph.output[0].name}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in reversed(nodes):
        values[node.output[0]] = _run(b, node, [values[name] for name in node.input], opsets)
    action = values[graph.output[0].name]
    require(isinstance(action, Wires), "its output does not depend on its input")
    return Policy(b.graph(action))


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """The policy in an ONNX file: a feed-forward network in float32, whose first output is the action."""
    require(
        isinstance(path, str | os.PathLike),
        f"A policy is the path of an ONNX file, or a result's `policy`, but got {path!r}.",
    )
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of an ONNX file.") from None
    except (DecodeError, onnx.checker.ValidationError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{path} is not a whole ONNX file ({cause}). Export or copy it again.") from None
    try:
        return _convert(model)
    except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"Cannot use {path} as a policy: {error}. Export a deterministic feed-forward network in "
            "float32; docs/reference.md lists the operators."
        ) from None
