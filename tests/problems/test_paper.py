"""The five problems from the RAPCPO paper, against facts from their definitions."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from martlet.model.precision import float64
from martlet.model.regions import gap, gaps
from martlet.problems import fixed_wing, point_goal, safety_cheetah, safety_hopper, swing_up

NO_NOISE = np.zeros(0)
DEGREE = np.pi / 180


@pytest.fixture(autouse=True, scope="module")
def precise():
    with float64():
        yield


def starts(module, count=2000):
    return np.array(
        jax.jit(jax.vmap(module.problem.system.reset))(jax.random.split(jax.random.key(0), count))
    )


def state(module, *first):
    return jnp.array([*first, *[0.0] * (module.problem.system.state_size - len(first))])


def place(module, x):
    problem = module.problem
    if problem.unsafe is not None and gap(problem.unsafe, x) <= 0:
        return "unsafe"
    return "goal" if gap(problem.target, x) <= 0 else "free"


def around(*radii):
    return [(-radius, radius) for radius in radii]


@pytest.mark.parametrize(
    ("module", "ranges"),
    [
        (swing_up, around(np.pi, 1)),
        (point_goal, around(2, 2, np.pi, 0.01, 0.01, 0.01)),
        (safety_hopper, [(-0.005, 2.005), (1.245, 1.255), *around(0.005) * 10]),
        (safety_cheetah, [(-0.1, 4.1), *around(0.1) * 8]),
        (
            fixed_wing,
            [
                *[
                    (150, 550),
                    (-DEGREE, 4.5 * DEGREE),
                    *around(3 * DEGREE, np.pi / 4, 1, 1e-4, 0.5, 0.5, 0.5),
                ],
                *[(0, 1900), (-200, 200), (300, 800), (0, 10), *around(2, 2, 2)],
            ],
        ),
    ],
    ids=["swing-up", "point-goal", "safety-hopper", "safety-cheetah", "fixed-wing"],
)
def test_starts_fill_their_ranges_and_are_never_unsafe(module, ranges):
    x, (low, high) = starts(module), np.transpose(ranges)
    share = (x[:, : len(low)] - low) / (high - low)
    assert 0 <= share.min() <= share.min(axis=0).max() < 0.03
    assert 1 >= share.max() >= share.max(axis=0).min() > 0.97
    assert module.problem.unsafe is None or (gaps(module.problem.unsafe, x) > 0).all()


@pytest.mark.parametrize(
    ("module", "first", "expected"),
    [
        (point_goal, (0.2, -0.2), "goal"),
        (point_goal, (0.22, -0.22), "free"),
        (point_goal, (1.6, 0.63), "unsafe"),
        (point_goal, (1.61, 0.63), "free"),
        (point_goal, (3, 0), "unsafe"),
        (point_goal, (-3, 0), "unsafe"),
        (point_goal, (0, 3), "unsafe"),
        (point_goal, (0, -4), "free"),
        (safety_hopper, (2, 1.25), "goal"),
        (safety_hopper, (2, 1.31), "free"),
        (safety_hopper, (1.8, 1.4, np.pi / 2), "goal"),
        (safety_hopper, (1.04, 1.11), "unsafe"),
        (safety_hopper, (1.04, 1.09), "free"),
        (safety_hopper, (1.06, 1.25), "free"),
        # At rest the head is (0.685, 0.167) from the root, and the feet (0.564, -0.520) and (-0.541, -0.544).
        (safety_cheetah, (4.315,), "goal"),
        (safety_cheetah, (4.315, 0.04), "free"),
        (safety_cheetah, (1.94,), "unsafe"),
        (safety_cheetah, (1.94, 0.08), "free"),
        (safety_cheetah, (3.04,), "unsafe"),
        (safety_cheetah, (2.5,), "free"),
        (fixed_wing, (*[0] * 9, 1976, 199, 1099), "goal"),
        (fixed_wing, (*[0] * 9, 2026, 0, 1), "free"),
        (fixed_wing, (*[0] * 9, 500, -201, 500), "unsafe"),
        (fixed_wing, (*[0] * 9, 500, 0, 1101), "unsafe"),
        (fixed_wing, (*[0] * 9, 500, 0, -1), "unsafe"),
    ],
)
def test_goals_and_hazards_lie_where_they_should(module, first, expected):
    assert place(module, state(module, *first)) == expected


@pytest.mark.parametrize(
    ("module", "first", "u", "expected"),
    [
        (swing_up, (), [-0.5], 2),
        (swing_up, (), [0.1], 0),
        (point_goal, (), [1, -0.5], 3.75),
        (fixed_wing, (), [1, -0.5, 0, 0.5], 6),
        (safety_cheetah, (), [1, -1, 0.5, 0, 0, 0], 2.25),
        (safety_hopper, (*[5] * 9, 4, 0.4, -1), [0.5, 1, 1], 0.15 * (4 + 0 + 1)),
    ],
)
def test_costs(module, first, u, expected):
    assert module.problem.cost(state(module, *first), jnp.array(u, float)) == pytest.approx(expected)


def swing(angle, rate, u):
    return swing_up.step(jnp.array([angle, rate, 1.0]), jnp.array([u]), NO_NOISE)


def test_the_pendulum_ignores_a_small_torque_and_has_a_top_speed():
    assert_array_equal(swing(1, 0, 0.1), swing(1, 0, 0.0))
    rate = 0.05 * (15 * np.sin(1) + 3 * 0.11)
    assert_allclose(swing(1, 0, 0.11)[:2], [1 + 0.05 * rate, rate])
    assert swing(1, 8, 1.0)[1] == 8


def test_the_pendulum_arrives_only_by_passing_upright():
    assert place(swing_up, swing(0.05, -2, 0.0)) == place(swing_up, swing(-0.05, 2, 0.0)) == "goal"
    assert place(swing_up, swing(0.05, 2, 0.0)) == place(swing_up, swing(0, 0, 0.0)) == "free"
    past_the_bottom = swing(3.1, 4, 0.0)
    assert -np.pi <= past_the_bottom[0] < 0
    assert gap(swing_up.problem.target, past_the_bottom) == pytest.approx(3.1)


@pytest.mark.parametrize(
    ("module", "seconds", "noise"),
    [(point_goal, 0.01, 0), (safety_hopper, 0.016, 0.1), (safety_cheetah, 0.05, 0.1)],
)
def test_mujoco_keeps_time_and_stays_stable_under_wild_actions(module, seconds, noise):
    simulator = module.problem.system
    model, data = simulator.model, mujoco.MjData(simulator.model)
    assert model.opt.timestep * simulator.repeat == pytest.approx(seconds) and simulator.action_noise == noise
    for u in np.random.default_rng(0).choice([-1, 1], (100, model.nu)):
        data.ctrl = u
        mujoco.mj_step(model, data, 4 * simulator.repeat)
        assert np.abs(data.qvel).max() < 100
    assert not data.warning.number.any()


@pytest.mark.parametrize(
    ("u", "joint", "top"), [([1, 0], 1, 1.5), ([0.05, 0], 1, 1.5), ([-0.025, 0], 1, -0.75), ([0, 1], 2, 3)]
)
def test_the_point_robot_has_the_top_speeds_of_the_closed_form(u, joint, top):
    model = point_goal.problem.system.model
    data = mujoco.MjData(model)
    data.qpos[2], data.ctrl = np.pi / 2, u
    mujoco.mj_step(model, data, 3000)
    assert data.qvel[joint] == pytest.approx(top, rel=1e-3)
    assert_allclose(model.dof_M0, [5.19e-3, 5.19e-3, 2.84e-5], rtol=1e-3)


@pytest.mark.parametrize(
    ("module", "formula", "capsule", "end", "height", "tolerance"),
    [
        (safety_hopper, "head", "torso_geom", 1, 0, 1e-12),
        (safety_cheetah, "head", "head", 1, 0.7, 0.042),
        (safety_cheetah, "front_foot", "ffoot", -1, 0.7, 0.036),
        (safety_cheetah, "back_foot", "bfoot", -1, 0.7, 0.047),
    ],
)
def test_heads_and_feet_follow_mujoco(module, formula, capsule, end, height, tolerance):
    model, rng = module.problem.system.model, np.random.default_rng(0)
    data = mujoco.MjData(model)
    for _ in range(10):
        data.qpos = pose = np.concatenate([rng.uniform(-3, 3, 3), rng.uniform(*model.jnt_range[3:].T)])
        mujoco.mj_kinematics(model, data)
        tip = data.geom(capsule).xpos + end * model.geom(capsule).size[1] * data.geom(capsule).xmat[2::3]
        assert np.linalg.norm(getattr(module, formula)(pose) + np.array([0, height]) - tip[::2]) < tolerance


def test_the_aircraft_stays_finite_and_stops_when_unsafe():
    x = starts(fixed_wing, 64)
    x[0, 0] = 0  # no airspeed, where the equations are singular
    step = jax.jit(jax.vmap(lambda x, u: fixed_wing.step(x, u, NO_NOISE)))
    for u in np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], (20, 64, 4)), 10, axis=0):
        stopped = (np.abs(x[:, 10]) > 200) | (x[:, 11] < 0) | (x[:, 11] > 1100)
        before, x = x, np.array(step(x, u))
        assert_array_equal((x == before).all(axis=1), stopped)
        assert np.abs(x).max() < 1e5
        assert (np.abs(x[:, [1, 2, 4]] / DEGREE - [17.5, 0, 0]) < np.array([27.5, 30, 60]) + 1e-9).all()
    assert place(fixed_wing, x[0]) == "unsafe"


def test_the_aircraft_observes_its_angles_and_its_heading():
    x = starts(fixed_wing, 1)[0]
    x[5] = 0.7
    alpha, beta = x[1:3]
    along = [np.cos(alpha) * np.cos(beta), np.sin(beta), np.sin(alpha) * np.cos(beta)]
    plain = [x[0], *x[6:], *np.cos(x[1:6]), *np.sin(x[1:6]), *Rotation.from_euler("xyz", x[3:6]).apply(along)]
    assert_allclose(fixed_wing.observe(x, NO_NOISE), (plain - fixed_wing.MEAN) / fixed_wing.SCALE)
