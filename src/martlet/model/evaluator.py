"""The one JAX evaluator of graphs. It serves training and rollouts; the kernel never relies on it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from martlet.kernel.graph import Graph

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in ("abs", "square", "sqrt", "exp", "log", "sin", "cos", "asin")},
    **{name: getattr(jnp, name) for name in ("atan", "tanh", "sign", "floor", "round", "add", "pow", "mod")},
    **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softplus")},
    "neg": jnp.negative,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "atan2": jnp.atan2,
    "less": lambda a, b: (a < b).astype(a.dtype),
    "at_most": lambda a, b: (a <= b).astype(a.dtype),
    "select": lambda test, a, b: jnp.where(test > 0, a, b),
}

Weights = list[tuple[Any, Any]]
"""The matrix and the bias of each linear node, in order."""


def weights_of(graph: Graph) -> Weights:
    return [(node.data[0], node.data[1]) for node in graph.nodes if node.op == "linear"]


def apply(graph: Graph, *inputs: jax.Array, weights: Weights | None = None) -> jax.Array:
    """The graph's output for each row of the inputs, with `weights` in place of its own if given."""
    values, dtype = list(inputs), inputs[0].dtype
    layers = iter(weights_of(graph) if weights is None else weights)
    for node in graph.nodes:
        args = [values[arg] for arg in node.args]
        if node.op == "const":
            value = jnp.broadcast_to(jnp.asarray(node.data[0], dtype), (len(inputs[0]), len(node.data[0])))
        elif node.op == "gather":
            value = jnp.concatenate(args, axis=1)[:, node.data[0]]
        elif node.op == "linear":
            matrix, bias = map(jnp.asarray, next(layers))  # float32 weights make for a float32 layer
            value = args[0].astype(matrix.dtype) @ matrix.T + bias
        else:
            value = OPERATIONS[node.op](*args)
        values.append(value)
    return values[-1]
