"""Unknown constants, as more coordinates of the state, which never change and are not observed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.regions import Ball, Box, Region
from martlet.model.problem import Problem
from martlet.model.regions import Sublevel, leaf_gap, rebuild
from martlet.model.simulator import CompiledSimulator, Reset
from martlet.model.staging import as_vector
from martlet.model.system import System


def lifted(problem: Problem) -> Problem:
    """The same problem, with no `parameters`. Episodes draw them uniformly, like the rest of a start."""
    simulator = problem.system if isinstance(problem.system, CompiledSimulator) else None
    given = simulator.system if simulator else problem.system
    if not isinstance(given, System) or given.parameters is None:
        return problem
    system, n, cost = given.lifted(), given.state_size, problem.cost
    regions: dict[str, Any] = {
        name: _cylinder(region, n, system.hidden)
        for name in ("initial", "target", "unsafe")
        if (region := getattr(problem.spec, name)) is not None
    }
    return Problem(
        CompiledSimulator(system, _reset(simulator.reset, n, system)) if simulator else system,
        replace(problem.spec, **regions),
        cost and (lambda x, u: cost(x[:n], u)),
    )


def _cylinder(region: Region, n: int, hidden: int) -> Region:
    """The states whose first n coordinates lie in the region."""
    free = np.full(hidden, np.inf)

    def longer(leaf: Region) -> Region:
        if isinstance(leaf, Box):
            return Box([*leaf.low, *-free], [*leaf.high, *free])
        level = Sublevel(lambda x: leaf_gap(leaf, x[:n]))
        if not isinstance(leaf, Ball):
            return level
        (low,), (high,) = leaf.cover(np.full((1, n), -np.inf), np.full((1, n), np.inf))
        return longer(Box(low, high)) & level

    return rebuild(region, longer) if hidden else region


def _reset(reset: Reset, n: int, system: System) -> Reset:
    if isinstance(reset, Region):
        return _cylinder(reset, n, system.hidden)

    def draw(key: jax.Array) -> jax.Array:
        one, other = jax.random.split(key)
        low, high = system.states.low[n:], system.states.high[n:]
        return jnp.append(as_vector(reset(one)), jax.random.uniform(other, low.shape, float, low, high))

    return draw
