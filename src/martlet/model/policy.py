"""The one form of a policy: a graph from observation to action, whose weights are float32 numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import require
from martlet.kernel.graph import Graph, Node
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder


@dataclass(frozen=True, eq=False)
class Policy:
    """Call it on one observation, or on an array with one observation a row."""

    graph: Graph
    rescale: bool | None = False  # whether `fitted` stretches its outputs; None where a file leaves that open
    span: Box | None = None  # the box that would be stretched, if not [-1, 1]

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

    def __reduce__(self) -> tuple[type[Policy], tuple[Any, ...]]:
        return Policy, (self.graph, self.rescale, self.span)

    def __repr__(self) -> str:
        weights = sum(array.size for node in self.graph.nodes if node.op == "linear" for array in node.data)
        return (
            f"Policy({self.graph.inputs[0]} observations -> {self.graph.size} actions, {weights:,} weights)"
        )

    @property
    @np.errstate(over="ignore")
    def single(self) -> bool:
        """Whether its weights are float32 numbers. With any others, its hash and file would be of another."""
        weights = [array for node in self.graph.nodes if node.op != "gather" for array in node.data]
        return all(np.array_equal(array, array.astype(np.float32), equal_nan=True) for array in weights)

    @property
    def discrete(self) -> bool:
        """Whether it chooses the best of some scores, which a graph finds by sign(max(scores) - scores)."""
        nodes = (Node("input"), *self.graph.nodes)

        def comes_from(node: Node, *ops: str) -> bool:
            return node.op == ops[0] and (len(ops) == 1 or comes_from(nodes[node.args[0]], *ops[1:]))

        return any(comes_from(node, "mul", "sign", "sub", "gather", "max") for node in nodes)

    def fitted(self, observations: int, actions: Box) -> Policy:
        """This policy with the scaling and clipping to `actions` inside it. Refuses one of other sizes."""
        sizes = self.graph.inputs[0], self.graph.size
        require(
            sizes == (observations, len(actions.low)),
            f"The policy maps {sizes[0]} observations to {sizes[1]} actions, but the problem has "
            f"{observations} and {len(actions.low)}. Check that they belong together, and give the System an "
            "`observe` if the policy was trained on something other than the state.",
        )
        low, high = _float32_limits(actions)
        stretch = self._stretch(actions)
        if not stretch and self._clips_to(low, high):
            return self if self.rescale is False else Policy(self.graph)
        b = Builder(observations)
        y = b.call(self.graph, b.inputs[0])
        for op, constant in stretch:
            y = b.apply(op, y, constant)
        return Policy(b.graph(b.apply("min", b.apply("max", y, low), high)))

    @np.errstate(all="ignore")
    def _stretch(self, actions: Box) -> list[tuple[str, Array]]:
        """The steps that take the outputs from their span to `actions`."""
        if self.rescale is False:
            return []
        low, high = (-1.0, 1.0) if self.span is None else (self.span.low, self.span.high)
        sides = (
            np.float32(low) == np.float32(actions.low),
            np.float32(high) == np.float32(actions.high),
        )
        if np.all(sides):
            return []
        require(
            self.rescale,
            f"The policy ends in tanh, so it gives actions in [-1, 1], but the problem's actions go from "
            f"{actions.low.tolist()} to {actions.high.tolist()}. Pass `--rescale-actions` to stretch them, "
            "as Stable-Baselines3 does outside the graphs of SAC, TQC, TD3 and DDPG, or "
            "`--no-rescale-actions` to use them as they are.",
        )
        gain = (actions.high - actions.low) / (high - low)
        gain, shift = gain.astype(np.float32), (actions.low - low * gain).astype(np.float32)
        require(
            np.isfinite([gain, shift]).all(), "Actions can be rescaled only between boxes of finite size."
        )
        return [("mul", gain), ("add", shift)] if shift.any() else [("mul", gain)]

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
