"""Black boxes: systems that can be run, but neither traced nor proved."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np

from martlet.errors import InputError, require
from martlet.kernel.regions import Box, Region
from martlet.model.names import as_names, is_name, numbered
from martlet.model.regions import require_size
from martlet.model.source import locate_error
from martlet.model.staging import require_pure, stage
from martlet.model.system import System

MAX_OBSERVATIONS = 4096
TRIAL_RESETS = 32

Reset = Region | Callable[[jax.Array], Any]


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Report an exception in the user's simulator as bad input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__}{locate_error(error)}: {error}") from error


def _everywhere(size: int) -> Box:
    return Box(np.full(size, -np.inf), np.full(size, np.inf))


def _starts(env: Any, count: int) -> list[str]:
    with blaming("The environment's `reset`"):
        return [repr(env.reset(seed=0)[0]) for _ in range(count)]


def _require_unlike_copies(make_env: Callable[[], Any]) -> None:
    with closing(make_env()) as one, closing(make_env()) as other:
        require(
            _starts(one, TRIAL_RESETS) != _starts(other, TRIAL_RESETS),
            "The environment ignores the seed given to `reset`, and all its copies play the same episodes, "
            "which are no fair sample. Call super().reset(seed=seed), and draw from self.np_random.",
        )


class Simulator:
    """A Gymnasium environment: `make_env()` returns a new one each time it is called.

    Regions and the cost are functions of its observation, flattened. `outcome(observation, reward,
    terminated, info)` may return "success" or "failure" where regions cannot tell, and otherwise None.
    `names` are what plots and files call the observation's numbers.
    """

    outcome: Callable[..., str | None] | None = None
    step_limit: int | None = None  # after which the environment says that it truncates
    choices: int | None = None  # for a Discrete space, whose one action is a whole number in `actions`

    def __init__(
        self,
        make_env: Callable[[], Any],
        outcome: Callable[..., str | None] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        from gymnasium import Env, spaces

        require(
            callable(make_env),
            f"Simulator takes a function that makes an environment, but got {make_env!r}. "
            'Write ml.Simulator(lambda: gymnasium.make("...")).',
        )
        require(
            outcome is None or callable(outcome),
            f"`outcome(observation, reward, terminated, info)` must be a function, but got {outcome!r}.",
        )
        self.make_env, self.outcome = make_env, outcome
        with blaming("`make_env()`"):
            env = make_env()
            require(
                isinstance(env, Env), f"`make_env()` must return one gymnasium.Env, but returned {env!r}."
            )
            seen, acts = env.observation_space, env.action_space
            self.step_limit = env.spec.max_episode_steps if env.spec else None
            with closing(env):
                ignores_seed = len(set(_starts(env, 4))) > 1
            if ignores_seed:
                _require_unlike_copies(make_env)
        require(
            isinstance(seen, spaces.Box) and math.prod(seen.shape) <= MAX_OBSERVATIONS,
            f"The observation space must be a Box of at most {MAX_OBSERVATIONS:,} numbers, but it is {seen}. "
            "gymnasium.wrappers.FlattenObservation turns a Dict, Tuple or Discrete into a Box.",
        )
        if isinstance(acts, spaces.Discrete):
            self.choices, actions = int(acts.n), Box([acts.start], [acts.start + acts.n - 1])
        else:
            require(
                isinstance(acts, spaces.Box) and acts.is_bounded() and np.issubdtype(acts.dtype, np.floating),
                f"The action space must be Discrete, or a Box of floats with finite sides, but it is {acts}. "
                "Wrap the environment in gymnasium.wrappers.TransformAction.",
            )
            actions = Box(acts.low.ravel(), acts.high.ravel())
        self._measure(_everywhere(math.prod(seen.shape)), actions, math.prod(seen.shape))
        self.names = as_names("Simulator", names, self.state_size)

    def _measure(self, states: Box, actions: Box, observation_size: int) -> None:
        self.states, self.actions, self.observation_size = states, actions, observation_size
        self.state_size, self.action_size = len(states.low), len(actions.low)

    @staticmethod
    def from_system(system: System, reset: Reset) -> Simulator:
        """Run a System's equations, compiled, with any JAX operation in them.

        `reset` is a region to start from uniformly, or a function from a JAX random key to one state.
        Regions and the cost are functions of the state.
        """
        return CompiledSimulator(system, reset)

    @staticmethod
    def mujoco(
        model: Any,
        *,
        reset: Reset | None = None,
        observe: Callable[..., Any] | None = None,
        repeat: int = 1,
        action_noise: float = 0.0,
        integrator: str | None = None,
        names: Sequence[str] | None = None,
    ) -> Simulator:
        """A MuJoCo model: an MJCF file, MJCF text or an MjModel. The state x joins qpos, qvel and act.

        `reset` is as in `from_system`, by default the model's own pose at rest. The policy sees `observe(x)`.
        An action gets Gaussian noise of this standard deviation, is clipped to the actuators' `ctrlrange`,
        and is held for `repeat` physics steps. `integrator`, such as "implicitfast", replaces the model's.
        `names` are what plots and files call the state's numbers; by default they follow the joints' names.
        """
        return MujocoSimulator(model, reset, observe, repeat, action_noise, integrator, names)

    def __repr__(self) -> str:
        return f"Simulator({self.state_size} states, actions={self.actions!r})"


def _checked(reset: Reset, states: Box) -> Reset:
    size = len(states.low)
    if isinstance(reset, Region):
        require_size("reset", reset, size)
        lo, hi = reset.cover(states.low[None], states.high[None])
        require(
            len(lo) and np.isfinite(hi - lo).all(),
            f"`reset` must be bounded and lie in the states, but it is {reset!r}.",
        )
    else:
        require(callable(reset), f"`reset` must be a region or a function reset(key), but got {reset!r}.")
        fix = "Draw from its key instead, as in jax.random.uniform(key, shape)."
        require_pure(lambda key: reset(jax.random.key(key[0].astype("uint32"))), "reset", size, fix, key=1)
    return reset


class CompiledSimulator(Simulator):
    def __init__(self, system: System, reset: Reset) -> None:
        require(isinstance(system, System), f"from_system takes a System first, but got {system!r}.")
        self.system, self.reset = system, _checked(reset, system.states)
        whole = system.lifted()
        n, k = whole.state_size, whole.noise_size
        fix = "Take all randomness from w, and describe it in the System's `noise`."
        require_pure(whole.step, "step", n, fix, x=n, u=system.action_size, w=k)
        require_pure(whole.observe, "observe", None, fix, x=n, w=k)
        self._measure(system.states, system.actions, system.observation_size)
        self.names = system.names


class MujocoSimulator(Simulator):
    def __init__(
        self,
        model: Any,
        reset: Reset | None,
        observe: Callable[..., Any] | None,
        repeat: int,
        action_noise: float,
        integrator: str | None,
        names: Sequence[str] | None,
    ) -> None:
        require(
            isinstance(repeat, Integral) and repeat >= 1,
            f"`repeat` must be a whole number of physics steps, at least 1, but got {repeat!r}.",
        )
        require(
            isinstance(action_noise, Real) and 0 <= action_noise < math.inf,
            f"`action_noise` must be one standard deviation, at least 0, but got {action_noise!r}.",
        )
        self.model = m = _load(model, integrator)
        require(m.nu > 0, "The MuJoCo model has no actuator. Add one in <actuator>.")
        for i in np.flatnonzero(~m.actuator_ctrllimited.astype(bool)):
            raise InputError(f"Actuator {m.actuator(i).name or i} has no limits. Give it a `ctrlrange`.")
        rest = np.concatenate([m.qpos0, np.zeros(m.nv + m.na)])
        states, self.observe = _everywhere(len(rest)), (lambda x: x) if observe is None else observe
        self.reset = _checked(Box(rest, rest) if reset is None else reset, states)
        self.repeat, self.action_noise = int(repeat), float(action_noise)
        seen = stage(self.observe, "observe", None, x=len(rest)).out_avals[0].shape[0]
        require_pure(self.observe, "observe", None, "It may depend on x alone.", x=len(rest))
        self._measure(states, Box(*m.actuator_ctrlrange.T), seen)
        self.names = _joint_names(m) if names is None else as_names("Simulator.mujoco", names, len(rest))


def _joint_names(model: Any) -> tuple[str, ...]:
    """A joint with one coordinate gives it its name. The others are numbered."""
    names = list(numbered(model.nq + model.nv + model.na))
    for joint in map(model.joint, range(model.njnt)):
        called = joint.name, f"{joint.name} rate"
        if len(joint.qpos0) == 1 and is_name(joint.name) and is_name(called[1]) and not {*called} & {*names}:
            names[joint.qposadr[0]], names[model.nq + joint.dofadr[0]] = called
    return tuple(names)


def _load(model: Any, integrator: str | None) -> Any:
    try:
        import mujoco
        import mujoco.batch
    except ImportError:
        raise InputError(
            'This problem needs MuJoCo 4.2 or newer. In Martlet\'s folder, run: pip install ".[mujoco]"'
        ) from None
    # Without a handler, MuJoCo writes its warnings to a file in the working folder.
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
    try:
        if isinstance(model, mujoco.MjModel):
            model = model.__copy__()
        elif isinstance(model, str) and model.lstrip().startswith("<"):
            model = mujoco.MjModel.from_xml_string(model)
        else:
            model = mujoco.MjModel.from_xml_path(os.fspath(model))
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot load the MuJoCo model: {error}\nGive an MJCF file or its text.") from None
    if integrator is not None:
        kinds = mujoco.mjtIntegrator.__members__
        known = {name.removeprefix("mjINT_").lower(): kind for name, kind in kinds.items()}
        require(
            str(integrator).lower() in known,
            f"`integrator` must be one of {', '.join(known)}, but got {integrator!r}.",
        )
        model.opt.integrator = known[integrator.lower()]
    return model
