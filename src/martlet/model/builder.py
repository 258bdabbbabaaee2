"""Build a graph from arrays of any shape.

A value is either a NumPy array, if it is a known constant, or `Wires`. Moving wires about (indexing,
stacking, broadcasting) adds no node: it is plain NumPy on their numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from martlet.kernel.graph import Graph, Node
from martlet.kernel.rounding import Array

_STRIDE = 2**32


@dataclass(frozen=True, eq=False)
class Wires:
    """For each element, the graph value that holds it times 2^32, plus its position there."""

    ids: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    def __getitem__(self, at: Any) -> Wires:
        return Wires(np.asarray(self.ids[at]))


Value: TypeAlias = Wires | Array | float


class Builder:
    def __init__(self, *inputs: int) -> None:
        self._inputs, self._sizes = inputs, list(inputs)
        self._nodes: dict[int, Node] = {}
        self._known: dict[tuple[Any, ...], int] = {}
        self.inputs = [self._wires(i, (size,)) for i, size in enumerate(inputs)]

    def __len__(self) -> int:
        return len(self._nodes)

    @staticmethod
    def _wires(value: int, shape: tuple[int, ...]) -> Wires:
        return Wires((value * _STRIDE + np.arange(np.prod(shape, dtype=int))).reshape(shape))

    def _add(self, op: str, args: tuple[int, ...], *data: Array) -> int:
        key = (op, args, *((array.shape, array.tobytes()) for array in data))
        if key not in self._known:
            node = Node(op, args, data)
            self._sizes.append(node.size(self._sizes))
            self._known[key] = len(self._sizes) - 1
            self._nodes[self._known[key]] = node
        return self._known[key]

    def ids(self, value: Value) -> Array:
        if isinstance(value, Wires):
            return value.ids
        array = np.array(value, dtype=np.float64)
        if not array.size:
            return np.zeros(array.shape, np.int64)
        return self._wires(self._add("const", (), array.ravel()), array.shape).ids

    def value(self, ids: Array) -> Wires | Array:
        """The wires with these numbers, or their values if all are constants."""
        sources, positions = np.divmod(ids, _STRIDE)
        constants = np.empty(np.shape(ids))
        for source in np.unique(sources).tolist():
            if source not in self._nodes or self._nodes[source].op != "const":
                return Wires(np.asarray(ids))
            constants[sources == source] = self._nodes[source].data[0][positions[sources == source]]
        return constants

    def move(self, function: Callable[..., Any], *values: Value) -> Wires | Array:
        """Apply a function that only rearranges the elements of its arguments."""
        return self.value(np.asarray(function(*map(self.ids, values))))

    def _vector(self, ids: Array) -> int:
        """A graph value that holds exactly these elements, flattened."""
        value = self.value(ids.ravel())
        if not isinstance(value, Wires):
            return self._add("const", (), value)
        sources, positions = np.divmod(value.ids, _STRIDE)
        _, first, which = np.unique(sources, return_index=True, return_inverse=True)
        order = np.argsort(first)  # by first use, so that the order in which nodes were made leaves no trace
        used, which = sources[first[order]], np.argsort(order)[which]
        sizes = [self._sizes[source] for source in used]
        at = np.cumsum([0, *sizes])[which] + positions
        if len(used) == 1 and np.array_equal(at, np.arange(sizes[0])):
            return int(used[0])
        return self._add("gather", tuple(used.tolist()), at.astype(np.int64))

    def apply(self, op: str, *values: Value) -> Wires:
        """An elementwise operation, with NumPy's broadcasting."""
        arrays = np.broadcast_arrays(*map(self.ids, values))
        if not arrays[0].size:
            return Wires(arrays[0])
        args = tuple(map(self._vector, arrays))
        if op == "mul" and args[0] == args[1]:
            op, args = "square", args[:1]
        return self._wires(self._add(op, args), arrays[0].shape)

    def linear(self, matrix: Array, x: Value, bias: Array | float = 0.0) -> Wires:
        """matrix @ x + bias, with x flattened."""
        data = np.array(matrix, np.float64, order="C"), np.full(len(matrix), bias, np.float64)
        return self._wires(self._add("linear", (self._vector(self.ids(x)),), *data), (len(matrix),))

    def fold(self, op: str, value: Value) -> Wires:
        """Reduce the first axis with a binary operation, pair by pair."""
        ids = self.ids(value)
        while (half := len(ids) // 2) > 0:
            pairs = self.apply(op, Wires(ids[:half]), Wires(ids[half : 2 * half]))
            ids = np.concatenate([pairs.ids, ids[2 * half :]])
        return Wires(np.asarray(ids[0]))

    def argmax(self, scores: Wires) -> Wires:
        """The place of the first largest along the first axis. `Policy.discrete` knows this shape."""
        count = len(scores.ids)
        behind = self.apply("sign", self.apply("sub", self.fold("max", scores), scores))
        places = np.arange(count).reshape(-1, *[1] * (len(scores.shape) - 1))
        return self.fold("min", self.apply("add", self.apply("mul", behind, float(count)), places))

    def call(self, graph: Graph, *inputs: Value) -> Wires:
        """Add the nodes of another graph."""
        values = [self._vector(self.ids(value)) for value in inputs]
        for node in graph.nodes:
            args = tuple(values[arg] for arg in node.args)
            if node.op == "gather":
                parts = [self._wires(arg, (self._sizes[arg],)).ids for arg in args]
                values.append(self._vector(np.concatenate(parts)[node.data[0]]))
            else:
                values.append(self._add(node.op, args, *node.data))
        return self._wires(values[-1], (graph.size,))

    def graph(self, output: Value) -> Graph:
        """The graph of `output`, flattened, with only the nodes that it needs, in the order of their use."""
        last = self._vector(self.ids(output))
        if last not in self._nodes:
            last = self._add("gather", (last,), np.arange(self._sizes[last], dtype=np.int64))
        number = {i: i for i in range(len(self._inputs))}
        nodes: list[Node] = []
        stack = [last]
        while stack:
            if stack[-1] in number:
                stack.pop()
            elif missing := [arg for arg in self._nodes[stack[-1]].args if arg not in number]:
                stack.append(missing[0])
            else:
                node = self._nodes[stack[-1]]
                nodes.append(Node(node.op, tuple(number[arg] for arg in node.args), node.data))
                number[stack.pop()] = len(number)
        return Graph(self._inputs, tuple(nodes))
