"""A noisy system, given by its equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import require
from martlet.kernel.noise import Noise
from martlet.kernel.regions import Box
from martlet.model.names import as_names
from martlet.model.staging import as_vector, stage


class System:
    """x' = step(x, u, w), for one state, one action and one noise draw, written with jax.numpy.

    The action is clipped to `actions`. Leaving `states` is a failure, unless `saturate` clips x' to them.
    `noise` is drawn afresh at each step; a list joins several kinds into one vector w.
    The policy sees `observe(x, w)`, by default the state.
    `parameters` is a box of unknown constants, which `step` gets as a fourth argument. They are fixed for the
    episode and hidden from the policy, and a claim holds for each value.
    `names` are what plots and files call the states, and after them the parameters.
    """

    hidden = 0  # how many of the last coordinates of the state stand for parameters

    def __init__(
        self,
        step: Callable[..., Any],
        states: Box,
        actions: Box,
        noise: Noise | Sequence[Noise] | None = None,
        saturate: bool = False,
        observe: Callable[..., Any] | None = None,
        parameters: Box | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        unknown = [] if parameters is None else [("parameters", parameters)]
        for name, box in (("states", states), ("actions", actions), *unknown):
            require(isinstance(box, Box), f"System: `{name}` must be a Box(low, high), but got {box!r}.")
            require(
                np.isfinite(box.high - box.low).all(),
                f"System: `{name}` must be finite, but got {box!r}. Give the range that matters.",
            )
        require(
            (states.low < states.high).all(),
            f"System: `states` has no width in some coordinate: {states!r}. "
            "Make that one a constant in `step`.",
        )
        parts = () if noise is None else tuple(noise) if isinstance(noise, list | tuple) else (noise,)
        require(
            all(isinstance(part, Noise) for part in parts),
            f"System: `noise` must be a Uniform, Triangular or Gaussian, or a list of them, "
            f"but got {noise!r}.",
        )
        require(
            isinstance(saturate, bool), f"System: `saturate` must be True or False, but got {saturate!r}."
        )
        self.step, self.states, self.actions, self.saturate = step, states, actions, saturate
        self.noise: tuple[Noise, ...] = parts
        self.observe, self.sees_state = (lambda x, w: x) if observe is None else observe, observe is None
        self.state_size, self.action_size = len(states.low), len(actions.low)
        self.noise_size = sum(map(len, self.noise))
        n, k = self.state_size, self.noise_size
        self.parameters, constants = parameters, {} if parameters is None else {"p": len(parameters.low)}
        self.names = as_names("System", names, n, constants.get("p", 0))
        stage(step, "step", n, x=n, u=self.action_size, w=k, **constants)
        self.observation_size: int = stage(self.observe, "observe", None, x=n, w=k).out_avals[0].shape[0]

    def lifted(self) -> System:
        """This system with its unknown parameters at the end of the state."""
        if (box := self.parameters) is None:
            return self
        n, unknown = self.state_size, np.flatnonzero(box.low < box.high)

        def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
            values = dict(enumerate(box.low)) | dict(zip(unknown, x[n:], strict=True))
            return jnp.append(as_vector(self.step(x[:n], u, w, jnp.array([*values.values()]))), x[n:])

        states = Box([*self.states.low, *box.low[unknown]], [*self.states.high, *box.high[unknown]])
        system = System(
            step, states, self.actions, self.noise, self.saturate, lambda x, w: self.observe(x[:n], w)
        )
        system.hidden, system.sees_state = len(unknown), self.sees_state
        system.names = (*self.names[:n], *(self.names[n + i] for i in unknown))
        return system

    def observations(self, x: jax.Array, w: jax.Array) -> jax.Array:
        """What the policy sees, one row per state."""
        return jax.vmap(lambda x, w: as_vector(self.observe(x, w)))(x, w)

    def advance(self, x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
        """One step for each row. `u` has been clipped."""
        after = jax.vmap(lambda x, u, w: as_vector(self.step(x, u, w)))(x, u, w)
        after = jnp.where(jnp.isnan(u).any(axis=1, keepdims=True), jnp.nan, after)
        return jnp.clip(after, self.states.low, self.states.high) if self.saturate else after

    def __repr__(self) -> str:
        name = getattr(self.step, "__name__", "step")
        return f"System({name}, states={self.states!r}, actions={self.actions!r}, noise={list(self.noise)!r})"
