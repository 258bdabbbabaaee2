"""Back ends: they hold a number of episodes side by side, and only reset and step them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import require
from martlet.kernel.regions import Box, Region
from martlet.kernel.rounding import Array
from martlet.model.sampling import NoiseSampler, RegionSampler
from martlet.model.simulator import Reset
from martlet.model.staging import as_vector
from martlet.model.system import System
from martlet.simulation.episodes import RUNNING

_KEYS, _KEYS_AT_ONCE = "threefry2x32", 1024

Step = Callable[[Any, Any, Any], tuple[Any, Any]]
"""(what stays fixed, carry, this step's draws) -> (carry, this step's output)"""


def actions_of(u: Any, slots: Array) -> Array:
    """For a simulator on the host, which might pass over a NaN in silence."""
    u = np.asarray(u)[slots]
    require(
        not np.isnan(u).any(),
        "The policy's action is NaN. Check that what it observes is finite, and guard divisions and roots.",
    )
    return u


class Resets:
    """Starts from a region, or from a user's function of a random key."""

    def __init__(self, reset: Reset, states: Box, name: str = "reset") -> None:
        self._reset, self._states, self._name = reset, states, name

    @cached_property
    def _draw(self) -> Callable[[np.random.Generator, int], Array]:
        reset = self._reset
        if isinstance(reset, Region):
            return RegionSampler(self._name, reset, self._states).uniform
        batch = jax.jit(jax.vmap(lambda key: as_vector(reset(jax.random.wrap_key_data(key, impl=_KEYS)))))

        def draw(rng: np.random.Generator, count: int) -> Array:
            keys = rng.integers(2**32, size=(-(-count // _KEYS_AT_ONCE), _KEYS_AT_ONCE, 2), dtype=np.uint32)
            return np.concatenate([batch(some) for some in keys])[:count]

        return draw

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        return self._draw(rng, count)


class Plant(ABC):
    """A back end that runs on the host. Loops around it call its compiled parts one step at a time."""

    slots: int
    chunk = 200  # steps from each slot, between two looks at the clock
    starts: Callable[[np.random.Generator, int], Array]  # one row each, to pass to `begin`

    def noise(self, rng: np.random.Generator, *shape: int) -> Array:
        return np.empty((*shape, 0))

    def observe(self, x: jax.Array, w: jax.Array) -> jax.Array:
        return x

    @abstractmethod
    def begin(self, slots: Array, starts: Array) -> Array:
        """Start an episode in each of these slots, and give their states."""

    @abstractmethod
    def advance(self, x: Any, u: Any, w: Any, running: Any) -> tuple[Any, Any]:
        """Step the running slots. Gives the states, and for each what the simulator says of its episode."""

    def restart(self, x: Any, over: Any, starts: Any) -> Any:
        x, slots = np.array(x), np.flatnonzero(np.asarray(over))
        if len(slots):
            x[slots] = self.begin(slots, starts[slots])
        return x

    def part(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A piece of a step that is written in JAX."""
        return jax.jit(function)

    def loop(self, step: Step) -> Step:
        """`step` for each row of the draws, with its outputs stacked."""

        def run(fixed: Any, carry: Any, draws: tuple[Array, ...]) -> tuple[Any, Any]:
            fixed, outputs = jax.device_put(fixed), []
            for drawn in zip(*draws, strict=True):
                carry, output = step(fixed, carry, drawn)
                outputs.append(output)
            return carry, jax.tree.map(lambda *rows: np.stack(rows), *outputs)

        return run

    def close(self) -> None:  # noqa: B027
        """Release what the simulator holds."""


class Equations(Plant):
    """A System. Whole loops are compiled."""

    chunk = 2000

    def __init__(self, system: System, reset: Reset, slots: int, name: str = "reset") -> None:
        self.slots, self.starts = slots, Resets(reset, system.states, name)
        self._system, self._noise = system, NoiseSampler(system.noise)

    def noise(self, rng: np.random.Generator, *shape: int) -> Array:
        return self._noise.draw(rng, *shape)

    def observe(self, x: jax.Array, w: jax.Array) -> jax.Array:
        return self._system.observations(x, w)

    def begin(self, slots: Array, starts: Array) -> Array:
        return starts

    def advance(self, x: Any, u: Any, w: Any, running: Any) -> tuple[Any, Any]:
        return jnp.where(running[:, None], self._system.advance(x, u, w), x), RUNNING

    def restart(self, x: Any, over: Any, starts: Any) -> Any:
        return jnp.where(over[:, None], starts, x)

    def part(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def loop(self, step: Step) -> Step:
        return jax.jit(lambda fixed, carry, draws: jax.lax.scan(lambda *now: step(fixed, *now), carry, draws))
