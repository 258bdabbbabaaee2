"""The FixedWing of the RAPCPO paper: fly an F-16 along a low corridor to a line 2000 feet north.

`_f16` lists the 16 states. The actions ask for a normal load, a roll rate, a side load and a throttle.
"""

import jax
import jax.numpy as jnp
import numpy as np

import martlet as ml
from martlet.problems import _f16
from martlet.problems._paper import safe_starts, uniform
from martlet.problems._parts import cube

NORTH, EAST, ALTITUDE = 9, 10, 11
NAMES = ["airspeed", "angle of attack", "sideslip", "roll", "pitch", "yaw", "p", "q", "r"]
NAMES += ["north", "east", "altitude", "engine power", "load error", "roll rate error", "side load error"]
HUGE = 1e6
DEGREE = np.pi / 180

# Alpha, beta, pitch and the roll rate are clipped after each step.
LOW, HIGH = np.full(16, -np.inf), np.full(16, np.inf)
LOW[[1, 2, 4, 6]] = -10 * DEGREE, -30 * DEGREE, -60 * DEGREE, -10
HIGH[[1, 2, 4, 6]] = 45 * DEGREE, 30 * DEGREE, 60 * DEGREE, 10

# fmt: off
MEAN = np.array([
    340, -0.17, 0.29, 0.1, 1000, 0.1, 310, 12, 0.03, 0.021, 2.4,
    0.87, 0.89, 0.77, 0.8, 0.76, 0.36, -0.013, -0.0076, -0.35, -0.0014, 0.59, -0.0036, 0.54,
])
SCALE = np.array([
    110, 1.7, 0.63, 3.2, 1000, 130, 220, 5, 1.9, 1.5, 4.5,
    0.14, 0.096, 0.26, 0.22, 0.37, 0.31, 0.44, 0.58, 0.44, 0.54, 0.35, 0.31, 0.38,
])
# fmt: on


def to_goal(x: jax.Array) -> jax.Array:
    return jnp.abs(x[NORTH] - 2000) - 25


def clearance(x: jax.Array) -> jax.Array:
    return jnp.minimum(jnp.minimum(x[ALTITUDE], 1100 - x[ALTITUDE]), 200 - jnp.abs(x[EAST]))


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    """An unsafe state stays as it is. The equations are singular at no airspeed, and a step on which they
    blow up ends on the ground."""
    command = [10 * u[0], 10 * u[1], 10 * u[2], 0.5 + 0.5 * u[3]]
    after = jnp.clip(_f16.advance(x, command, 0.05), LOW, HIGH)
    crashed = jnp.where(np.arange(16) == ALTITUDE, -1.0, x)
    return jnp.where(clearance(x) <= 0, x, jnp.where((jnp.abs(after) < HUGE).all(), after, crashed))


def observe(x: jax.Array, w: jax.Array) -> jax.Array:
    sin, cos = _f16.sin_cos(x[1:6])
    heading = _f16.to_earth((cos[0] * cos[1], sin[1], sin[0] * cos[1]), sin[2:], cos[2:])
    return jnp.clip((jnp.concatenate([x[:1], x[6:], cos, sin, jnp.array(heading)]) - MEAN) / SCALE, -10, 10)


def draw(key: jax.Array) -> jax.Array:
    low = [150, -DEGREE, -3 * DEGREE, -np.pi / 4, -1, -1e-4, *[-0.5] * 3, 0, -200, 300, 0, *[-2] * 3]
    high = [550, 4.5 * DEGREE, 3 * DEGREE, np.pi / 4, 1, 1e-4, *[0.5] * 3, 1900, 200, 800, 10, *[2] * 3]
    return uniform(key, low, high)


problem = ml.Problem(
    ml.Simulator.from_system(
        ml.System(step, cube(HUGE, 16), cube(1, 4), observe=observe, names=NAMES),
        safe_starts(draw, clearance),
    ),
    ml.ReachAvoid(target=ml.Sublevel(to_goal), unsafe=ml.Sublevel(clearance), probability=0.88, horizon=400),
    cost=lambda x, u: 4 * jnp.sum(u**2),
)
