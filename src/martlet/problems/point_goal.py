"""The PointGoal of the RAPCPO paper: drive a point robot to the origin, between eight hazards.

The state is (x, y, yaw) and their rates. The actions are a forward force and a yaw torque.
"""

import jax
import jax.numpy as jnp
import numpy as np

import martlet as ml
from martlet.problems._paper import safe_starts, uniform

MODEL = """
<mujoco model="point">
  <option timestep="0.002" solver="Newton" iterations="1" ls_iterations="4">
    <flag eulerdamp="disable" contact="disable"/>
  </option>
  <default>
    <geom density="1"/>
    <motor ctrllimited="true" ctrlrange="-1 1" forcelimited="true" forcerange="-0.05 0.05"/>
  </default>
  <worldbody>
    <body name="robot" pos="0 0 0.1">
      <joint name="x" type="slide" axis="1 0 0" damping="0.01"/>
      <joint name="y" type="slide" axis="0 1 0" damping="0.01"/>
      <joint name="yaw" type="hinge" axis="0 0 1" damping="0.005"/>
      <geom type="sphere" size="0.1"/>
      <geom type="box" size="0.05 0.05 0.05" pos="0.1 0 0"/>
      <site name="centre"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="forward" site="centre" gear="0.3 0 0 0 0 0"/>
    <motor name="turn" joint="yaw" gear="0.3"/>
  </actuator>
</mujoco>
"""

HAZARDS = np.array(
    [
        [1.403247, 0.6281236],
        [0.42943087, 1.17059302],
        [-1.16036429, 0.89811093],
        [-0.88776483, 1.46420776],
        [-0.07556364, -1.10567521],
        [0.72648704, 0.17957757],
        [-0.33115742, 0.83026827],
        [-1.33470321, -1.3259373],
    ]
)


def to_goal(x: jax.Array) -> jax.Array:
    return jnp.linalg.norm(x[:2]) - 0.3


def clearance(x: jax.Array) -> jax.Array:
    """From the hazards and three walls. The benchmark has no wall at y = -3."""
    walls = 3 - jnp.maximum(jnp.abs(x[0]), x[1])
    return jnp.minimum(jnp.linalg.norm(x[:2] - HAZARDS, axis=1).min() - 0.2, walls)


def draw(key: jax.Array) -> jax.Array:
    return uniform(key, [-2, -2, -jnp.pi, -0.01, -0.01, -0.01], [2, 2, jnp.pi, 0.01, 0.01, 0.01])


def observe(x: jax.Array) -> jax.Array:
    return jnp.array([x[0], x[1], jnp.sin(x[2]), jnp.cos(x[2]), x[3], x[4], x[5]])


problem = ml.Problem(
    ml.Simulator.mujoco(MODEL, reset=safe_starts(draw, clearance), observe=observe, repeat=5),
    ml.ReachAvoid(target=ml.Sublevel(to_goal), unsafe=ml.Sublevel(clearance), probability=0.95, horizon=1000),
    cost=lambda x, u: 3 * jnp.sum(u**2),
)
