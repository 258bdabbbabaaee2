"""How episodes end and what they cost, under policies that can be followed by hand."""

import os
import subprocess
import sys
from contextlib import closing

import gymnasium as gym
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from handmade import constant_policy

import martlet as ml
from martlet.errors import InputError
from martlet.model.evaluator import weights_of
from martlet.model.precision import float64
from martlet.simulation.backends import open_plant
from martlet.simulation.episodes import FAILURE, SUCCESS, TIMED_OUT
from martlet.simulation.rollouts import Rollouts

LEFT = constant_policy(-1, 2)


def play(problem, *actions, episodes=7, seed=0):
    """A batch for each constant action. There are more episodes than slots, so slots are used again."""
    size, rng = problem.system.observation_size, np.random.default_rng(seed)
    policies = [constant_policy(action, size) for action in actions]
    with float64(), closing(open_plant(problem, 3)) as plant:
        rollouts = Rollouts(problem, policies[0].graph, plant)
        return [
            rollouts.run(weights_of(p.graph), plant.starts(rng, episodes), problem.horizon, rng, episodes)
            for p in policies
        ]


def endings(problem, *actions):
    """The outcome, steps and cost for each action, on which all its episodes must agree."""
    found = [set(zip(*b.tally[:2], b.tally.cost.round(4), strict=True)) for b in play(problem, *actions)]
    assert all(len(each) == 1 for each in found), found
    return [each.pop() for each in found]


def test_success_failure_time_out_and_cost(line, backend):
    problem = line.problem(line.simulator(backend), cost=lambda x, u: x[0] + u[0] ** 2)
    assert endings(problem, -1, 1, 0, -50, -0.375, -0.34375) == [
        (SUCCESS, 4, 2.5 + 4),  # the state before each step pays
        (FAILURE, 3, 3.75 + 3),
        (TIMED_OUT, 10, 10),
        (SUCCESS, 4, 2.5 + 4),  # clipped
        (SUCCESS, 10, 7.1875),  # at the horizon itself
        (TIMED_OUT, 10, 7.3145),  # one step short
    ]


def test_unsafe_wins_over_the_target(line, backend):
    problem = line.problem(line.simulator(backend), unsafe=line.between(-0.05, 0.05))
    assert endings(problem, -1) == [(FAILURE, 4, 0)]


def test_starts_that_are_already_over(line, backend):
    problem = line.problem(line.simulator(backend, -1, 3), cost=lambda x, u: 1.0)
    ((tally, _, paths),) = play(problem, 0, episodes=40)
    start = np.array([paths[i][0, 0] for i in range(40)])
    expected = np.select([start <= 0.1, start >= 1.7], [SUCCESS, FAILURE], TIMED_OUT)
    assert set(expected) == {SUCCESS, FAILURE, TIMED_OUT} and len(set(start)) == 40
    assert tally.outcome.tolist() == expected.tolist()
    assert tally.steps.tolist() == tally.cost.tolist() == (10 * (expected == TIMED_OUT)).tolist()


def test_simulate_validates_and_refutes(line, backend, tmp_path):
    problem = line.problem(line.simulator(backend), cost=lambda x, u: u[0] ** 2)
    good = ml.simulate(problem, LEFT, episodes=100)
    assert (good.verdict, good.failure_bound, good.estimate.mean_cost) == ("validated", None, 4)
    assert good.estimate.probability_low == pytest.approx(0.01 ** (1 / 100))
    bad = ml.simulate(problem, constant_policy(1, 2), episodes=100, out=tmp_path)
    assert bad.verdict == "refuted" and (tmp_path / "failures.csv").exists()


def test_probability_one_does_not_send_a_simulator_to_the_prover(line):
    result = ml.simulate(line.problem(line.simulator("from_system"), probability=1), LEFT, episodes=10)
    assert result.verdict == "unknown" and "--probability" in result.reason and "solve" not in result.reason


def test_an_action_that_is_nan_is_an_error(line, backend):
    class Deaf(line.Env):
        def step(self, action):
            return super().step(np.nan_to_num(action, nan=-1))

    simulator = ml.Simulator(Deaf) if backend == "gymnasium" else line.simulator(backend)
    problem, rng = line.problem(simulator), np.random.default_rng(0)
    weights = [(matrix, bias * np.nan) for matrix, bias in weights_of(LEFT.graph)]
    with float64(), closing(open_plant(problem, 3)) as plant, pytest.raises(InputError, match="NaN"):
        Rollouts(problem, LEFT.graph, plant).run(weights, plant.starts(rng, 3), 10, rng)


@pytest.mark.parametrize(
    ("cost", "message"), [(lambda x, u: x[0] - 0.3, "negative"), (lambda x, u: jnp.sqrt(x[0] - 0.3), "NaN")]
)
def test_one_bad_cost_among_good_ones_is_an_error(line, cost, message):
    with pytest.raises(InputError, match=f"`cost`.*{message}"):
        play(line.problem(line.simulator("from_system"), cost), -1)


# Gymnasium


def altered(line, change):
    """The environment whose `step` returns change(t, observation, terminated, truncated)."""

    class Altered(line.Env):
        def step(self, action):
            seen, reward, terminated, truncated, info = super().step(action)
            seen, terminated, truncated = change(self.t, seen, terminated, truncated)
            return seen, reward, terminated, truncated, info

    return Altered


def test_outcome_names_success_and_failure_without_a_target(line):
    def outcome(observation, reward, terminated, info):
        assert reward == -observation[0] and terminated is False and info["t"] >= 1
        return "success" if reward > -0.6 else "failure" if reward < -1.1 else None

    problem = line.problem(ml.Simulator(line.Env, outcome), target=None, unsafe=None)
    assert endings(problem, -1, 1, 0) == [(SUCCESS, 2, 0), (FAILURE, 1, 0), (TIMED_OUT, 10, 0)]


def test_failure_wins_between_outcome_and_regions(line):
    def outcome(observation, *_):
        return "failure" if observation[0] < 0.1 else "success" if observation[0] > 1.7 else None

    problem = line.problem(ml.Simulator(line.Env, outcome))
    assert endings(problem, -1, 1) == [(FAILURE, 4, 0), (FAILURE, 3, 0)]


def test_termination_is_a_failure_unless_it_is_a_success(line):
    env = altered(line, lambda t, seen, *_: (seen, t == 4, False))
    assert endings(line.problem(ml.Simulator(env)), -1, 0) == [(SUCCESS, 4, 0), (FAILURE, 4, 0)]
    named = ml.Simulator(env, lambda seen, reward, terminated, info: "success" if terminated else None)
    assert endings(line.problem(named, target=None), 0) == [(SUCCESS, 4, 0)]


def test_truncation_is_an_error_only_before_the_horizon(line):
    simulator = ml.Simulator(lambda: gym.wrappers.TimeLimit(line.Env(), 4))
    assert endings(line.problem(simulator, horizon=4), 0, -1) == [(TIMED_OUT, 4, 0), (SUCCESS, 4, 0)]
    assert endings(line.problem(simulator, horizon=5), -1) == [(SUCCESS, 4, 0)]
    with pytest.raises(InputError, match="truncated an episode after 4 steps"):
        play(line.problem(simulator, horizon=5), 0)


def test_declared_truncation_is_refused_at_once(line):
    simulator = ml.Simulator(lambda: gym.make("MountainCar-v0"))
    line.problem(simulator, horizon=200)
    with pytest.raises(InputError, match=r"after 200 steps.*max_episode_steps=201"):
        line.problem(simulator, horizon=201)


def test_environments_may_reuse_an_observation_buffer(line):
    buffer = np.zeros(2)

    def reuse(seen):
        buffer[:] = seen
        return buffer

    def paths(make_env):
        (batch,) = play(line.problem(ml.Simulator(make_env)), -1)
        return {number: path.tolist() for number, path in batch.paths.items()}

    thrifty = paths(lambda: gym.wrappers.TransformObservation(line.Env(0.5, 1.5), reuse, None))
    assert thrifty == paths(lambda: line.Env(0.5, 1.5))


def test_boxes_with_several_dimensions(line):
    high = np.arange(1, 7, dtype=np.float32).reshape(2, 3)

    class Echo(gym.Env):
        observation_space, action_space = gym.spaces.Box(-9, 9, (3, 2)), gym.spaces.Box(-high, high)

        def reset(self, *, seed=None, options=None):
            return np.zeros((3, 2), np.float32), {}

        def step(self, action):
            assert action in self.action_space
            return action.T, 0.0, False, False, {}

    spec = ml.ReachAvoid(target=ml.Ball([1, 4, 2, 5, 3, 6], 0.01), probability=0.9, horizon=2)
    problem = ml.Problem(ml.Simulator(Echo), spec)
    with closing(open_plant(problem, 2)) as plant:
        x = plant.begin(np.arange(2), plant.starts(np.random.default_rng(0), 2))
        u = np.tile(problem.system.actions.high, (2, 1))
        after, _ = plant.advance(x, u, None, np.array([False, True]))
        assert after.tolist() == [[0] * 6, [1, 4, 2, 5, 3, 6]]
        assert (plant.advance(after, u, None, np.zeros(2, bool))[0] == after).all()


def test_discrete_actions_with_a_nonzero_start(line):
    class Gears(line.Env):
        action_space = gym.spaces.Discrete(3, start=4)

        def step(self, action):
            assert action in self.action_space
            return super().step([action - 5])

    problem = line.problem(ml.Simulator(Gears), cost=lambda x, u: u[0])
    assert endings(problem, 4, 5, 6, 0) == [
        (SUCCESS, 4, 16),
        (TIMED_OUT, 10, 50),
        (FAILURE, 3, 18),
        (SUCCESS, 4, 16),
    ]
    with pytest.raises(InputError, match="whole number"):
        play(problem, 4.5)


@pytest.mark.parametrize("trouble", [None, "step", "make_env", "close"])
def test_environments_get_closed(line, trouble):
    made, closed = [], set()

    class Tracked(line.Env):
        def __init__(self):
            assert not (trouble == "make_env" and len(made) == 5)
            super().__init__()
            made.append(self)

        def step(self, action):
            assert trouble != "step"
            return super().step(action)

        def close(self):
            closed.add(self)
            assert not (trouble == "close" and made.index(self) == 5)

    problem = line.problem(ml.Simulator(Tracked))
    if trouble:
        with pytest.raises(InputError, match=f"`{trouble}.*raised AssertionError"):
            ml.simulate(problem, LEFT, episodes=5)
    else:
        ml.simulate(problem, LEFT, episodes=5)
    assert len(made) >= 5 and closed == set(made)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, seen, *rest: (seen * np.nan if t == 2 else seen, *rest), "gave NaN"),
        (lambda t, seen, *rest: (seen[:1], *rest), "space has 2 numbers"),
        (lambda *_: 1 / 0, r"`step` raised ZeroDivisionError at .*test_episodes.py:\d+"),
    ],
)
def test_a_broken_environment_is_named(line, change, message):
    with pytest.raises(InputError, match=message):
        play(line.problem(ml.Simulator(altered(line, change))), -1)


@pytest.mark.parametrize("named", [True, False, "won", ["success"]])
def test_outcome_must_return_one_of_its_words(line, named):
    with pytest.raises(InputError, match='`outcome` must return "success", "failure" or None'):
        play(line.problem(ml.Simulator(line.Env, lambda *_: named)), -1)


def test_one_environment_cannot_serve_twice(line):
    env = line.Env()
    with pytest.raises(InputError, match="same environment twice"):
        play(line.problem(ml.Simulator(lambda: env)), -1)


# Resets


@pytest.mark.parametrize(
    "reset",
    [
        ml.Box([0.5, 0], [1.5, 0]),
        lambda key: jnp.array([jax.random.uniform(key, minval=0.5, maxval=1.5), 0]),
    ],
    ids=["region", "function"],
)
def test_resets_are_seeded_uniform_and_never_repeat(line, reset):
    problem = line.problem(ml.Simulator.from_system(line.system(), reset))
    with float64():
        starts = open_plant(problem).starts
        a, again, b = (starts(np.random.default_rng(seed), 3000) for seed in (0, 0, 1))
    assert a.shape == (3000, 2) and (a == again).all() and not a[:, 1].any()
    assert len({*a[:, 0], *b[:, 0]}) == 6000
    assert np.abs(np.sort(a[:, 0]) - np.linspace(0.5, 1.5, 3000)).max() < 0.035


def test_regions_and_cost_see_the_state_and_not_the_observation(line):
    reset = ml.Box([1, 0], [1, 0])
    for simulator in (
        ml.Simulator.from_system(line.system(observe=lambda x, w: jnp.ones(3) * 7), reset),
        ml.Simulator.mujoco(line.MJCF, reset=reset, observe=lambda x: jnp.ones(3) * 7),
    ):
        assert simulator.observation_size == 3
        assert endings(line.problem(simulator, lambda x, u: x[0]), -1) == [(SUCCESS, 4, 2.5)]


# MuJoCo

ARM = """
<mujoco>
  <worldbody><body><joint name="j" damping="0.1"/><geom size="0.1" pos="0.3 0 0"/></body></worldbody>
  <actuator><general joint="j" ctrlrange="-1 2" dyntype="filter" dynprm="0.01"/></actuator>
</mujoco>
"""


@pytest.mark.parametrize("integrator", [None, "RK4"])
def test_repeat_and_action_noise_agree_with_mj_step(integrator):
    simulator = ml.Simulator.mujoco(
        ARM, reset=ml.Box([-1] * 3, [1] * 3), repeat=3, action_noise=0.5, integrator=integrator
    )
    spec = ml.ReachAvoid(target=ml.Ball([9, 9, 9], 1), probability=0.9, horizon=5)
    plant, rng = open_plant(ml.Problem(simulator, spec), 4), np.random.default_rng(0)
    model = mujoco.MjModel.from_xml_string(ARM)
    if integrator:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    noise = plant.noise(rng, 10_000)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5), abs=0.02)
    for _ in range(2):  # nothing of the first episode is left in the second
        x, copies = plant.begin(np.arange(4), plant.starts(rng, 4)), [mujoco.MjData(model) for _ in range(4)]
        for data, start in zip(copies, x, strict=True):
            data.qpos, data.qvel, data.act = start
        for _ in range(8):
            u, w, running = rng.choice([-1.0, 2.0], (4, 1)), plant.noise(rng, 4), rng.random(4) < 0.6
            x, _ = plant.advance(x, u, w, running)
            for i in np.flatnonzero(running):
                copies[i].ctrl = np.clip(u[i] + w[i], -1, 2)
                mujoco.mj_step(model, copies[i], 3)
            assert x.tolist() == [[*data.qpos, *data.qvel, *data.act] for data in copies]


def test_a_model_may_be_text_a_file_or_an_object_that_stays_as_it_was(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM)
    model = mujoco.MjModel.from_xml_string(ARM)
    for source in (ARM, tmp_path / "arm.xml", str(tmp_path / "arm.xml"), model):
        simulator = ml.Simulator.mujoco(source, integrator="implicitfast")
        assert (simulator.state_size, *simulator.actions.low, *simulator.actions.high) == (3, -1, 2)
    assert model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER


def test_a_diverging_model_gives_one_message_and_no_log_file(line, tmp_path):
    """In a process of its own: every thread calls the Python warning handler, and then it must exit."""
    wild = line.MJCF.replace('damping="1"', 'stiffness="1e6"')
    (tmp_path / "problem.py").write_text(
        "import martlet as ml\n"
        f"simulator = ml.Simulator.mujoco({wild!r}, reset=ml.Box([1, 0], [2, 0]), repeat=4)\n"
        "spec = ml.ReachAvoid(target=ml.Ball([0, 0], 0.1), probability=0.9, horizon=9)\n"
        "problem = ml.Problem(simulator, spec)\n"
    )
    command = [sys.executable, "-m", "martlet", "solve", "problem.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2 and "Traceback" not in done.stderr and "WARNING" not in done.stderr
    assert done.stderr.count("error: The MuJoCo simulation gave NaN or huge values. Shorten") == 1
    assert os.listdir(tmp_path) == ["problem.py"]
