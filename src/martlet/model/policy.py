"""The one form of a policy: a graph from observation to action, whose weights are float32 numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import require
from martlet.kernel.graph import Graph
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder

_WHOLE = ("const", "gather", "add", "sub", "mul", "max", "min")


@dataclass(frozen=True, eq=False)
class Policy:
    """Call it on one observation, or on an array with one observation a row."""

    graph: Graph

    def __call__(self, observation: ArrayLike) -> Array:
        rows = np.asarray(observation, np.float32)
        (size,) = self.graph.inputs
        require(
            rows.shape[-1:] == (size,), f"The policy takes {size} numbers, but got the shape {rows.shape}."
        )
        return np.asarray(self._compiled(rows.reshape(-1, size))).reshape(*rows.shape[:-1], self.graph.size)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        import jax  # here, since `check` returns a policy and must not load JAX

        from martlet.model.evaluator import apply

        return jax.jit(partial(apply, self.graph))

    def __reduce__(self) -> tuple[type[Policy], tuple[Graph]]:
        return Policy, (self.graph,)

    def __repr__(self) -> str:
        weights = sum(array.size for node in self.graph.nodes if node.op == "linear" for array in node.data)
        return (
            f"Policy({self.graph.inputs[0]} observations -> {self.graph.size} actions, {weights:,} weights)"
        )

    @property
    def discrete(self) -> bool:
        """Whether every action is a whole number, as a choice among several is."""
        whole = [False]
        for node in self.graph.nodes:
            exact = all(whole[arg] for arg in node.args) and all((d == d.round()).all() for d in node.data)
            whole.append(node.op in ("sign", "floor", "round") or (exact and node.op in _WHOLE))
        return whole[-1]

    def fitted(self, observations: int, actions: Box) -> Policy:
        """This policy with the clipping to `actions` inside it. Refuses one of other sizes."""
        sizes = self.graph.inputs[0], self.graph.size
        require(
            sizes == (observations, len(actions.low)),
            f"The policy maps {sizes[0]} observations to {sizes[1]} actions, but the problem has "
            f"{observations} and {len(actions.low)}. Check that they belong together, and give the System an "
            "`observe` if the policy was trained on something other than the state.",
        )
        low, high = _float32_limits(actions)
        if self._clips_to(low, high):
            return self
        b = Builder(observations)
        return Policy(b.graph(b.apply("min", b.apply("max", b.call(self.graph, b.inputs[0]), low), high)))

    def _clips_to(self, low: Array, high: Array) -> bool:
        nodes = (None, *self.graph.nodes)
        node = nodes[-1]
        for op, limit in (("min", high), ("max", low)):
            if node is None or node.op != op:
                return False
            node, bound = (nodes[arg] for arg in node.args)
            if bound is None or bound.op != "const" or not np.array_equal(bound.data[0], limit):
                return False
        return True


def _float32_limits(box: Box) -> tuple[Array, Array]:
    """The box's sides as float32 numbers, rounded inward so that no exported action lies outside it."""
    low, high = box.low.astype(np.float32), box.high.astype(np.float32)
    low = np.where(low < box.low, np.nextafter(low, np.float32(np.inf)), low)
    high = np.where(high > box.high, np.nextafter(high, np.float32(-np.inf)), high)
    return low, high
