"""Read a policy from an ONNX file, by following one observation through the nodes that its action needs."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, numpy_helper

from martlet.errors import InputError, require
from martlet.formats import limits, onnx_operators
from martlet.formats.onnx_writer import PRODUCER, dumps
from martlet.formats.tidying import tidy
from martlet.kernel.graph import Graph
from martlet.model.builder import Builder, Wires
from martlet.model.policy import Policy

_KINDS = {
    **dict.fromkeys(
        ("LSTM", "GRU", "RNN"), "it is a recurrent policy, and Martlet's policies have no memory"
    ),
    "Conv": "it is an image policy, with a `Conv` node, and Martlet's policies see one flat vector",
    **dict.fromkeys(
        (
            "RandomNormal",
            "RandomNormalLike",
            "RandomUniform",
            "RandomUniformLike",
            "Multinomial",
            "Bernoulli",
        ),
        "its actions are random. Export it with `deterministic=True`",
    ),
}
_SHIFTS = ("ReduceLogSumExp", "ReduceMax")
_SKIPS = 8  # steps from scores to probabilities


def read(data: bytes, folder: Path, scaled: bool) -> Policy:
    """`scaled` says that the caller means to scale its observations or its actions."""
    try:
        model = onnx.load_model_from_string(data)
        require(
            len(model.graph.node) <= limits.MAX_STEPS, f"it is over the limit of {limits.MAX_STEPS:,} nodes"
        )
        uses = sum(len(node.input) for node in model.graph.node)
        require(uses <= 2 * limits.MAX_STEPS, f"it is over the limit of {2 * limits.MAX_STEPS:,} arguments")
        _load_weights(model.graph, folder.resolve())
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"it is not a whole ONNX file ({cause}). Export or copy it again") from None
    graph = _convert(model)
    if model.producer_name == PRODUCER and dumps(Policy(graph)) == data:
        require(
            not scaled,
            "Martlet wrote it, with all scaling inside. Leave out `--normalize` and `--rescale-actions`",
        )
        return Policy(graph)
    graph = tidy(graph)
    return Policy(graph, rescale=None if _ends_in_tanh(graph) else False)


def _load_weights(graph: onnx.GraphProto, folder: Path) -> None:
    """Bring in the weights that lie in other files, which must be in the model's own folder."""
    tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute if a.HasField("t"))]
    sizes = [abs(math.prod(tensor.dims)) for tensor in tensors]
    limits.require_few(sum(limits.volume(tensor.dims) for tensor in tensors))
    for tensor, size in zip(tensors, sizes, strict=True):
        if not external_data_helper.uses_external_data(tensor):
            continue
        where = {entry.key: entry.value for entry in tensor.external_data}
        name, length = (
            Path(where["location"]),
            size * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize,
        )
        beside = not name.is_absolute() and ".." not in name.parts
        require(
            beside and (folder / name).resolve().is_relative_to(folder),
            f"its weights are in {name}, which leads out of the model's folder. Put a copy beside the model",
        )
        try:
            require(
                (folder / name).is_file(), f"its weights are in {name}, which is missing. Put it beside it"
            )
            with (folder / name).open("rb") as file:
                file.seek(int(where.get("offset", 0)))
                tensor.raw_data = file.read(length)
        except OSError as error:
            raise InputError(f"its weights are in {name}, which cannot be read ({error.strerror})") from None
        require(len(tensor.raw_data) == length, f"its weights in {name} are cut short. Copy that file again")
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes of the first output. An ArgMax skips the steps from scores to probabilities."""
    makers = defaultdict(onnx.NodeProto, {name: node for node in graph.node for name in node.output})

    def keeps_order(node: onnx.NodeProto) -> bool:
        if node.op_type == "Sub":
            shift = makers[node.input[1]]
            return shift.op_type in _SHIFTS and shift.input[0] == node.input[0]
        return node.op_type in ("Softmax", "LogSoftmax") and all(a.i in (1, -1) for a in node.attribute)

    needed, nodes = {graph.output[0].name}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            require(node.op_type not in _KINDS, _KINDS.get(node.op_type, ""))
            for _ in range(_SKIPS * (node.op_type == "ArgMax")):
                if keeps_order(maker := makers[node.input[0]]):
                    node.input[0] = maker.input[0]
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _input(graph: onnx.GraphProto) -> tuple[str, list[int]]:
    """Its name, and its shape for one observation."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in stored]
    require(len(inputs) == 1, f"it has {len(inputs)} inputs, and a policy has one. Export it with one vector")
    kind = inputs[0].type.tensor_type
    require(kind.elem_type == onnx.TensorProto.FLOAT, "its input is not float32. Export it in float32")
    shape = [axis.dim_value for axis in kind.shape.dim]
    shape = [1, *shape[1:]] if len(shape) > 1 else shape
    require(
        shape and 0 < math.prod(shape) == shape[-1] <= limits.MAX_VECTOR,
        "its input is not a flat vector of a fixed size, up to 65,536. Images are not read",
    )
    return inputs[0].name, shape


def _convert(model: onnx.ModelProto) -> Graph:
    graph = model.graph
    require(graph.output, "it has no output")
    nodes, (observation, shape) = _needed(graph), _input(graph)
    b, used = Builder(shape[-1]), {name for node in nodes for name in node.input}
    values: dict[str, Any] = {t.name: numpy_helper.to_array(t) for t in graph.initializer if t.name in used}
    broken = [name for name, value in values.items() if np.isnan(value).any()]
    require(not broken, f"it holds NaN in {', '.join(broken)}. Export it from before its training diverged")
    values |= {"": None, observation: Wires(b.inputs[0].ids.reshape(shape))}
    opsets, numbers = {entry.domain: entry.version for entry in model.opset_import}, 0
    for node in nodes:
        operator = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        args = [values[name] for name in node.input]
        fixed = not any(isinstance(arg, Wires) for arg in args)
        require(
            operator in onnx_operators.RULES or (fixed and operator in onnx_operators.ON_CONSTANTS),
            f"it uses the operator `{operator}`. Export a feed-forward network without it",
        )
        given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        require("sparse_value" not in given, "it holds a sparse constant. Export it with dense ones")
        limits.require_few(numbers := numbers + onnx_operators.size(operator, args, given))
        if operator == "Constant" and "value" in given:
            values[node.output[0]] = numpy_helper.to_array(given["value"])
        elif fixed:
            from onnx.reference import ReferenceEvaluator  # slow to load, and rarely needed

            named = dict(zip(node.input, args, strict=True))
            values[node.output[0]] = ReferenceEvaluator(node, opsets=opsets).run(None, named)[0]  # type: ignore[index]
        else:
            values[node.output[0]] = onnx_operators.RULES[operator](b, *args, **given)
        require(not fixed or values[node.output[0]].dtype.kind not in "OSU", "it computes with text")
    action = values.get(graph.output[0].name)
    require(isinstance(action, Wires), "its output does not depend on its input")
    return b.graph(action)  # type: ignore[arg-type]


def _ends_in_tanh(graph: Graph) -> bool:
    """Also where the outputs of tanh are then put in another order, or clipped to [-1, 1]."""
    squashed, sides = [False], [False]
    for node in graph.nodes:
        passed = node.op in ("gather", "max", "min") and all(squashed[a] or sides[a] for a in node.args)
        squashed.append(node.op == "tanh" or passed)
        sides.append(node.op == "const" and bool((abs(node.data[0]) == 1).all()))
    return squashed[-1]
