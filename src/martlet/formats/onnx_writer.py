"""Policies as ONNX files. The same policy always gives the same bytes, which are what its hash is of."""

import hashlib

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from martlet.errors import require
from martlet.model.policy import Policy

OPERATORS = {
    op: op.capitalize()
    for op in (
        *("neg", "abs", "relu", "sqrt", "exp", "log", "sin", "cos", "asin", "atan", "tanh", "sigmoid"),
        *("softplus", "sign", "floor", "round", "add", "sub", "mul", "div", "pow", "max", "min"),
    )
}
"""The elementwise operations that ONNX has under the same name."""


def dumps(policy: Policy) -> bytes:
    graph = policy.graph
    names = ["observation", *(f"v{i}" for i in range(1, len(graph.nodes))), "action"]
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
            nodes.append(helper.make_node("Concat", args, [f"{name}.all"], axis=1))
            nodes.append(helper.make_node("Gather", [f"{name}.all", *stored], [name], axis=1))
        elif node.op == "square":
            nodes.append(helper.make_node("Mul", args * 2, [name]))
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
        producer_name="martlet",
    )
    return model.SerializeToString(deterministic=True)


def sha256(policy: Policy) -> str:
    return hashlib.sha256(dumps(policy)).hexdigest()
