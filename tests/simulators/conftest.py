"""One world on all three back ends: a point on a line, with the state (x, u of the last step)."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest

import martlet as ml

# So light and so damped that its speed is the force, to a millionth.
MJCF = """
<mujoco>
  <option timestep="0.25" gravity="0 0 0"/>
  <worldbody>
    <body><joint name="x" type="slide" axis="1 0 0" damping="1"/><geom size="0.1" mass="1e-7"/></body>
  </worldbody>
  <actuator><motor name="push" joint="x" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


class Env(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, low=1.0, high=1.0):
        self.starts = low, high

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(*self.starts), 0
        return np.array([self.x, 0.0]), {}

    def step(self, action):
        u = float(action[0])
        self.x, self.t = self.x + 0.25 * u, self.t + 1
        return np.array([self.x, u]), -self.x, False, False, {"t": self.t}


class Line:
    Env, MJCF = Env, MJCF

    @staticmethod
    def between(low, high):
        return ml.Box([low, -np.inf], [high, np.inf])

    @staticmethod
    def system(step=lambda x, u, w: jnp.array([x[0] + 0.25 * u[0], u[0]]), **options):
        return ml.System(step, ml.Box([-9, -2], [9, 2]), ml.Box([-1], [1]), **options)

    def simulator(self, backend, low=1.0, high=1.0):
        if backend == "gymnasium":
            return ml.Simulator(lambda: Env(low, high))
        reset = ml.Box([low, 0], [high, 0])
        if backend == "mujoco":
            return ml.Simulator.mujoco(MJCF, reset=reset)
        return ml.Simulator.from_system(self.system(), reset)

    def problem(self, simulator, cost=None, **spec):
        """From x = 1, full speed to the left arrives in 4 steps, and to the right fails in 3."""
        usual = {"target": self.between(-1, 0.1), "unsafe": self.between(1.7, 9), "horizon": 10}
        return ml.Problem(simulator, ml.ReachAvoid(**{**usual, "probability": 0.9, **spec}), cost)


@pytest.fixture(scope="session")
def line():
    return Line()


@pytest.fixture(scope="module", params=["gymnasium", "mujoco", "from_system"])
def backend(request):
    return request.param
