"""A problem with equations, as a Gymnasium environment. `episodes` decides how its episodes end."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.registration import EnvSpec

from martlet.errors import require, vectors
from martlet.kernel.rounding import Array
from martlet.model.precision import float64
from martlet.model.problem import Problem
from martlet.model.regions import gaps
from martlet.model.sampling import BATCH, NoiseSampler, RegionSampler
from martlet.model.specifications import ReachAvoid, Stability
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS, Tally, audit, charge, judge

LARGEST = np.finfo(np.float32).max
DWELLING = 0.01  # of the stake, for each step in the target of a Stability problem
FRESH = Tally(np.array([RUNNING], np.int64), np.zeros(1, np.int64), np.zeros(1))


def _compiled(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Compiled now, inside `float64`, so that later calls leave the caches of the user's own JAX alone."""
    program = jax.jit(function).lower(*examples).compile()

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, program(*arguments))

    return call


class _Starts(RegionSampler):
    def __init__(self, problem: Problem) -> None:
        super().__init__("initial", problem.initial, problem.system.states)
        self._inside = _compiled(self._inside, np.zeros((BATCH, problem.system.state_size)))  # type: ignore[assignment]


def _step(
    problem: Problem, limit: int, reach: float, tally: Tally, x: Any, u: Any, w: Any
) -> tuple[Any, ...]:
    """The tally, the next state, and what the step earns in stakes. Each has one row."""
    system, holding = problem.equations, isinstance(problem.spec, Stability)
    linger = limit if holding else 0
    u = jnp.clip(u, system.actions.low, system.actions.high)
    tally = charge(problem, judge(problem, tally, x, limit, linger), x, u)  # it may be over as it starts
    after = jnp.where(tally.outcome == RUNNING, system.advance(x, u, w), x)
    tally = judge(problem, tally, after, limit, linger)
    earned = jnp.zeros(1)
    if not problem.enduring:
        before, now = (jnp.maximum(gaps(problem.target, state), 0) / reach for state in (x, after))
        earned = jnp.where(jnp.isfinite(before - now), before - now, 0)
        earned += DWELLING * (now == 0) if holding else tally.outcome == SUCCESS
    return tally, after, jnp.where(tally.outcome == FAILURE, -1.0, earned)


class Environment(gymnasium.Env[Array, Array]):
    """See `martlet.environment`. The problem has its parameters in its state."""

    def __init__(self, problem: Problem, limit: int, stake: float) -> None:
        system, self._problem, self._stake = problem.equations, problem, stake
        self._noise = NoiseSampler(system.noise)
        sizes = system.state_size, system.action_size, system.noise_size
        x, u, w = (np.zeros((1, size)) for size in sizes)
        with float64():
            problem.claim  # noqa: B018  (tracing refuses what would run and mislead, such as np.random)
            self._starts = _Starts(problem)
            some = self._starts.uniform(np.random.default_rng(0), BATCH)
            reach = float(np.nanmax(jax.jit(partial(gaps, problem.target))(some)))
            step = partial(_step, problem, limit, reach if 0 < reach < np.inf else 1.0)
            self._step, self._observe = _compiled(step, FRESH, x, u, w), _compiled(system.observations, x, w)
        seen, far = system.observation_size, np.full(system.observation_size, LARGEST)
        sides = (system.states.low[:seen], system.states.high[:seen]) if system.sees_state else (-far, far)
        self._sides = np.clip(sides, -LARGEST, LARGEST).astype(np.float32)
        self.observation_space = gymnasium.spaces.Box(*self._sides)
        self.action_space = gymnasium.spaces.Box(*np.array([system.actions.low, system.actions.high], "f4"))
        self.spec = EnvSpec(
            "martlet/System-v0", lambda **_: Environment(problem, limit, stake), max_episode_steps=limit
        )
        self._x, self._w, self._tally, self._running = x, w, FRESH, False

    def _look(self) -> Array:
        """One draw of the noise serves this observation and the step that follows it."""
        self._w = self._noise.draw(self.np_random, 1)
        seen = np.nan_to_num(self._observe(self._x, self._w)[0])
        return np.clip(seen, *self._sides).astype(np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "state" in options:
            (start,), size = vectors("reset", state=options["state"]), self._x.shape[1]
            require(
                len(start) == size,
                f"reset: `state` must have {size} numbers, parameters included, but has {len(start)}.",
            )
            self._x = start[None]
        else:
            self._x = self._starts.uniform(self.np_random, 1)
        self._tally, self._running = FRESH, True
        return self._look(), {"state": self._x[0].copy()}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call `reset` first.")
        problem, u = self._problem, np.asarray(action, np.float64).reshape(1, -1)
        require(
            u.size == problem.system.action_size,
            f"An action has {problem.system.action_size} numbers, but got {reprlib.repr(action)}.",
        )
        self._tally, self._x, earned = self._step(self._tally._replace(cost=FRESH.cost), self._x, u, self._w)
        audit(problem, self._x, self._tally.cost)
        outcome, cost = int(self._tally.outcome[0]), float(np.nan_to_num(self._tally.cost[0]))
        self._running = outcome == RUNNING
        terminated = outcome == FAILURE or (outcome == SUCCESS and isinstance(problem.spec, ReachAvoid))
        info = {"state": self._x[0].copy(), "cost": cost, "failed": outcome == FAILURE}
        info["is_success"] = outcome == SUCCESS
        reward = self._stake * float(earned[0]) - cost
        return self._look(), reward, terminated, not (self._running or terminated), info
