"""The last coordinates of the state are parameters only if they never change and only `step` uses them."""

from __future__ import annotations

import numpy as np

from martlet.kernel import effort
from martlet.kernel.graph import Graph
from martlet.kernel.limits import require_at_most
from martlet.kernel.regions import Box, Level, Region
from martlet.kernel.rounding import Array

FREE, MIXED = -1, -2


def origins(graph: Graph, count: int) -> Array:
    """For each output: the number of the parameter that it copies, FREE if it uses none, and else MIXED."""
    require_at_most("numbers at once", effort.extent(graph)[1])
    values = [np.full(size, FREE, np.int16) for size in graph.inputs]
    values[0][-count:] = np.arange(count)
    for node, size in zip(graph.nodes, graph.sizes[len(values) :], strict=True):
        args = [values[arg] for arg in node.args]
        if node.op == "gather":
            values.append(np.concatenate(args)[node.data[0]])
        else:
            used = np.any([arg != FREE for arg in args], axis=None if node.op == "linear" else 0)
            values.append(np.broadcast_to(np.where(used, MIXED, FREE).astype(np.int16), size))
    return values[-1]


def ignores(part: Graph | Region, states: Box, count: int) -> bool:
    """Whether a function of the state, or a box, ball or sublevel set, is the same for all parameters."""
    if isinstance(part, Box):
        return bool(((part.low <= states.low) & (part.high >= states.high))[-count:].all())
    graph = part.g if isinstance(part, Level) else part
    return isinstance(graph, Graph) and bool((origins(graph, count) == FREE).all())
