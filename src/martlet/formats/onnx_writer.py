"""Policies as ONNX files. The same policy always gives the same bytes, which are what its hash is of."""

import hashlib

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from martlet.errors import require
from martlet.model.policy import Policy

PRODUCER = "martlet"
OPERATORS = {"less": "Less", "at_most": "LessOrEqual"} | {
    op: op.capitalize()
    for op in (
        *("neg", "abs", "relu", "sqrt", "exp", "log", "sin", "cos", "asin", "atan", "tanh", "sigmoid"),
        *("softplus", "sign", "floor", "round", "add", "sub", "mul", "div", "pow", "max", "min"),
    )
}
"""The elementwise operations that ONNX has too, with their names there."""


def dumps(policy: Policy) -> bytes:
    graph = policy.graph
    names = ["observation", *(f"v{i}" for i in range(1, len(graph.nodes))), "action"]
    constants = {name for name, node in zip(names[1:], graph.nodes, strict=True) if node.op == "const"}
    nodes, tensors = [], []
    for name, node in zip(names[1:], graph.nodes, strict=True):
        args = [names[arg] for arg in node.args]
        stored = [name] if node.op == "const" else [f"{name}.{i}" for i in range(len(node.data))]
        for key, array in zip(stored, node.data, strict=True):
            tensors.append(
                numpy_helper.from_array(array.astype(np.int64 if node.op == "gather" else np.float32), key)
            )
        if node.op == "linear":
            nodes.append(helper.make_node("Gemm", args + stored, [name], transB=1))
        elif node.op == "gather":
            for i in (i for i, arg in enumerate(args) if arg in constants):
                nodes.extend(_in_every_row(args[i], f"{name}.part{i}"))
                args[i] = f"{name}.part{i}"
            nodes.append(helper.make_node("Concat", args, [f"{name}.all"], axis=1))
            nodes.append(helper.make_node("Gather", [f"{name}.all", *stored], [name], axis=1))
        elif node.op == "square":
            nodes.append(helper.make_node("Mul", args * 2, [name]))
        elif node.op in ("less", "at_most"):
            nodes.append(helper.make_node(OPERATORS[node.op], args, [f"{name}.truth"]))
            nodes.append(helper.make_node("Cast", [f"{name}.truth"], [name], to=TensorProto.FLOAT))
        elif node.op == "select":
            tensors.append(numpy_helper.from_array(np.zeros(1, np.float32), f"{name}.zero"))
            nodes.append(helper.make_node("Greater", [args[0], f"{name}.zero"], [f"{name}.truth"]))
            nodes.append(helper.make_node("Where", [f"{name}.truth", *args[1:]], [name]))
        elif node.op != "const":
            require(node.op in OPERATORS, f"The policy uses `{node.op}`, which Martlet cannot write as ONNX.")
            nodes.append(helper.make_node(OPERATORS[node.op], args, [name]))
    observation, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in ((names[0], graph.inputs[0]), (names[-1], graph.size))
    )
    model = helper.make_model(
        helper.make_graph(nodes, "policy", [observation], [action], tensors),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
        producer_name=PRODUCER,
    )
    return model.SerializeToString(deterministic=True)


def _in_every_row(constant: str, name: str) -> list[NodeProto]:
    """Concat does not broadcast, so a constant is repeated for each observation first."""
    return [
        helper.make_node("Shape", ["observation"], [f"{name}.rows"], end=1),
        helper.make_node(
            "Constant", [], [f"{name}.one"], value=numpy_helper.from_array(np.ones(1, np.int64))
        ),
        helper.make_node("Concat", [f"{name}.rows", f"{name}.one"], [f"{name}.shape"], axis=0),
        helper.make_node("Expand", [constant, f"{name}.shape"], [name]),
    ]


def sha256(policy: Policy) -> str:
    return hashlib.sha256(dumps(policy)).hexdigest()
