"""Gymnasium environments, one in each slot."""

from __future__ import annotations

import reprlib
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from martlet.errors import InputError, require
from martlet.kernel.rounding import Array
from martlet.model.simulator import Simulator, blaming
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS, TERMINATED
from martlet.simulation.plant import Plant, actions_of

_NAMED = {None: RUNNING, "success": SUCCESS, "failure": FAILURE}


class GymPlant(Plant):
    """A start is the seed for one reset."""

    def __init__(self, simulator: Simulator, slots: int) -> None:
        self.slots, self._simulator = slots, simulator
        self.starts = lambda rng, count: rng.integers(2**62, size=(count, 1))
        with blaming("`make_env()`"), ExitStack() as opened:
            self._envs = [opened.enter_context(closing(simulator.make_env())) for _ in range(slots)]
            require(
                len({id(env.unwrapped) for env in self._envs}) == slots,
                "`make_env()` returns the same environment twice. Make a new one in each call.",
            )
            self._opened = opened.pop_all()
        self._steps, self._truncated = np.zeros(slots, int), np.zeros(slots, bool)

    def _flat(self, observation: Any) -> Array:
        flat = np.array(observation, np.float64).ravel()
        if len(flat) != self._simulator.state_size:
            raise InputError(
                f"The environment gave the observation {reprlib.repr(observation)}, but its space has "
                f"{self._simulator.state_size} numbers. Make the two agree."
            )
        return flat

    def begin(self, slots: Array, starts: Array) -> Array:
        self._steps[slots], self._truncated[slots] = 0, False
        with blaming("The environment's `reset`"):
            resets = (self._envs[i].reset(seed=int(seed)) for i, (seed,) in zip(slots, starts, strict=True))
            return np.stack([self._flat(observation) for observation, _ in resets])

    def advance(self, x: Any, u: Any, w: Any, running: Any) -> tuple[Any, Any]:
        slots, outcome = np.flatnonzero(np.asarray(running)), self._simulator.outcome
        for i in slots[self._truncated[slots]]:
            raise InputError(
                f"The environment truncated an episode after {self._steps[i]} steps, before the horizon. "
                "Lower `horizon`, or raise the environment's own limit."
            )
        after, said, actions = np.array(x), np.full(self.slots, RUNNING), self._actions(actions_of(u, slots))
        self._steps[slots] += 1
        with blaming("The environment's `step`" + " or `outcome`" * (outcome is not None)):
            for i, action in zip(slots.tolist(), actions, strict=True):
                observation, reward, terminated, self._truncated[i], info = self._envs[i].step(action)
                after[i] = self._flat(observation)
                named = outcome(observation, reward, terminated, info) if outcome else None
                if not (named is None or (isinstance(named, str) and named in _NAMED)):
                    raise InputError(f'`outcome` must return "success", "failure" or None, not {named!r}.')
                said[i] = _NAMED[named] or (TERMINATED if terminated else RUNNING)
        return after, said

    def _actions(self, u: Array) -> Any:
        space = self._envs[0].action_space
        if self._simulator.choices is None:
            return u.astype(space.dtype).reshape(-1, *space.shape)
        require(
            (u == u.round()).all(), f"The actions are {space}, so the policy must output one whole number."
        )
        return u[:, 0].astype(int).tolist()

    def close(self) -> None:
        with blaming("The environment's `close`"):
            self._opened.close()
