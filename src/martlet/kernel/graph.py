"""Expression graphs over flat vectors: dynamics, policies, certificates and regions are all of this form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from martlet.errors import InputError, require
from martlet.kernel.limits import require_at_most
from martlet.kernel.rounding import Array

UNARY = (
    *("neg", "abs", "relu", "square", "sqrt", "exp", "log", "sin", "cos", "asin", "atan", "tanh"),
    *("sigmoid", "softplus", "sign", "floor", "round"),
)
BINARY = ("add", "sub", "mul", "div", "pow", "mod", "max", "min", "atan2", "less", "at_most")
ELEMENTWISE = {**dict.fromkeys(UNARY, 1), **dict.fromkeys(BINARY, 2), "select": 3}


@dataclass(frozen=True, eq=False)
class Node:
    """One operation on earlier values.

    const:   data = (values,), undefined where they are not finite
    gather:  data = (positions,) in the concatenation of the arguments
    linear:  data = (matrix, bias)
    select:  the second argument where the first is positive, else the third
    less, at_most:  1 where true, else 0
    """

    op: str
    args: tuple[int, ...] = ()
    data: tuple[Array, ...] = ()

    def size(self, sizes: list[int]) -> int:
        """The length of this node's value, given those of all earlier ones. Refuses a malformed node."""
        require(all(type(a) is int and 0 <= a < len(sizes) for a in self.args), "a node uses a later value")
        given = [sizes[a] for a in self.args]
        match self.op, given, self.data:
            case "const", [], (values,) if _floats(values, 1):
                return len(values)
            case "gather", [_, *_], (at,) if at.dtype == np.int64 and at.ndim == 1 and at.size:
                if at.min() >= 0 and at.max() < sum(given):
                    return len(at)
            case "linear", [n], (matrix, bias) if _floats(matrix, 2) and _floats(bias, 1):
                if matrix.shape == (len(bias), n) and np.isfinite(matrix).all() and np.isfinite(bias).all():
                    return len(bias)
            case op, [n, *_], () if given == [n] * ELEMENTWISE.get(op, 0):
                return n
        raise InputError(
            f"a `{self.op}` node is unknown, has the wrong sizes or has weights that are not finite"
        )


def _floats(array: Array, ndim: int) -> bool:
    return array.dtype == np.float64 and array.ndim == ndim and array.size > 0


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of several vectors. Values are numbered inputs first, then nodes; the last is the output."""

    inputs: tuple[int, ...]
    nodes: tuple[Node, ...]

    def __post_init__(self) -> None:
        require(all(type(n) is int and n >= 0 for n in self.inputs), "a graph has an invalid input")
        require_at_most("nodes in a graph", len(self.nodes))
        require_at_most("weights in a graph", sum(array.size for node in self.nodes for array in node.data))
        require(self.nodes and self.size > 0, "a graph has no output")

    @cached_property
    def sizes(self) -> list[int]:
        sizes = list(self.inputs)
        for node in self.nodes:
            sizes.append(node.size(sizes))
        return sizes

    @property
    def size(self) -> int:
        return self.sizes[-1]
