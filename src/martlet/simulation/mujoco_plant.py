"""MuJoCo, stepping many copies of a model on native threads."""

from __future__ import annotations

from typing import Any

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch

from martlet.errors import InputError
from martlet.kernel.chunks import usable_cpus
from martlet.kernel.rounding import Array
from martlet.model.simulator import MujocoSimulator, blaming
from martlet.model.staging import as_vector
from martlet.simulation.episodes import RUNNING
from martlet.simulation.plant import Plant, Resets, actions_of

_DIVERGED = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class MujocoPlant(Plant):
    def __init__(self, simulator: MujocoSimulator, slots: int) -> None:
        self.slots, self.starts = slots, Resets(simulator.reset, simulator.states)
        model, self._simulator = simulator.model, simulator
        # Sleeping bodies and plugins keep state outside the rows that a batch saves.
        persistent = bool(model.nplugin or model.opt.enableflags)
        self._batch = Batch(model, slots, len(usable_cpus()), persistent)
        self._state = [self._batch.bind(name) for name in ("qpos", "qvel", "act")]
        self._controls = self._batch.bind("ctrl")

    def noise(self, rng: np.random.Generator, *shape: int) -> Array:
        return self._simulator.action_noise * rng.standard_normal((*shape, self._simulator.action_size))

    def observe(self, x: jax.Array, w: jax.Array) -> jax.Array:
        return jax.vmap(lambda x: as_vector(self._simulator.observe(x)))(x)

    def begin(self, slots: Array, starts: Array) -> Array:
        self._batch.reset(slots, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        ends = np.cumsum([field.shape[1] for field in self._state])
        for field, values in zip(self._state, np.split(starts, ends[:-1], axis=1), strict=True):
            field[slots] = values
        return starts

    def advance(self, x: Any, u: Any, w: Any, running: Any) -> tuple[Any, Any]:
        actions, slots = self._simulator.actions, np.flatnonzero(np.asarray(running))
        self._controls[slots] = np.clip(actions_of(u, slots) + w[slots], actions.low, actions.high)
        with blaming("MuJoCo"):
            self._batch.step(slots, self._simulator.repeat)
        if self._batch.warning[slots][:, _DIVERGED, 1].any():  # it has then reset the state in silence
            raise InputError(
                "The MuJoCo simulation gave NaN or huge values. Shorten the model's timestep, add damping "
                "or armature, or check what `reset` returns."
            )
        return np.concatenate(self._state, axis=1), RUNNING
