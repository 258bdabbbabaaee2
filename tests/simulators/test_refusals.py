"""Bad input gets a message that names its cause."""

import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import martlet as ml
from martlet.errors import InputError
from martlet.learning.reinforcement import methods
from martlet.learning.reinforcement.training import Trainer

START, RNG = ml.Box([1, 0], [1, 0]), np.random.default_rng(0)


def spaced(line, **spaces):
    return ml.Simulator(type("Spaced", (line.Env,), spaces))


def compiled(line, reset=START, **options):
    return ml.Simulator.from_system(line.system(**options), reset)


def physical(line, old="", new="", **options):
    return ml.Simulator.mujoco(line.MJCF.replace(old, new), **options)


SIMULATORS = [
    (lambda w: ml.Simulator("CartPole-v1"), "function that makes an environment"),
    (lambda w: ml.Simulator(w.Env()), "function that makes an environment"),
    (lambda w: ml.Simulator(lambda: None), "one gymnasium.Env, but returned None"),
    (lambda w: ml.Simulator(lambda: gym.make_vec("CartPole-v1", 2)), "one gymnasium.Env"),
    (lambda w: ml.Simulator(lambda: gym.make("Nowhere-v0")), r"`make_env\(\)` raised NameNotFound"),
    (lambda w: ml.Simulator(w.Env, "success"), "`outcome.*must be a function"),
    (lambda w: spaced(w, reset=lambda self: 0), "`reset` raised TypeError.*seed"),
    (lambda w: spaced(w, observation_space=Discrete(3)), "observation space.*FlattenObservation"),
    (lambda w: spaced(w, observation_space=Dict(a=Discrete(3))), "observation space.*FlattenObservation"),
    (lambda w: spaced(w, observation_space=Box(0, 1, (96, 96))), "at most 4,096"),
    (lambda w: spaced(w, action_space=MultiDiscrete([2, 2])), "action space.*MultiDiscrete"),
    (lambda w: spaced(w, action_space=Box(0, np.inf, (1,))), "finite sides"),
    (lambda w: spaced(w, action_space=Box(0, 3, (1,), int)), "Box of floats"),
    (lambda w: ml.Simulator.from_system(w.Env, START), "takes a System"),
    (lambda w: compiled(w, [1, 0]), "`reset` must be a region or a function"),
    (lambda w: compiled(w, ml.Box([0], [1])), "`reset`.*1 coordinates"),
    (lambda w: compiled(w, ml.Box([20, 0], [21, 0])), "`reset` must.*lie in the states"),
    (lambda w: compiled(w, lambda key: jnp.zeros(3)), r"`reset\(key\)` must return.*2 numbers"),
    (lambda w: compiled(w, lambda: jnp.zeros(2)), r"`reset\(key\)` raised TypeError"),
    (lambda w: compiled(w, lambda key: RNG.uniform(size=2)), "`reset`.*np.random.*jax.random"),
    (lambda w: compiled(w, lambda key: [RNG.uniform(), 0]), "`reset`.*np.random"),
    (lambda w: compiled(w, step=lambda x, u, w: x + RNG.normal()), "`step`.*np.random.*`noise`"),
    (lambda w: compiled(w, observe=lambda x, w: x + RNG.normal(size=2)), "`observe`.*np.random"),
    (lambda w: physical(w, observe=lambda x: x + RNG.normal(size=2)), "`observe`.*np.random"),
    (lambda w: ml.Simulator.mujoco("nowhere.xml"), "Cannot load.*nowhere.xml"),
    (lambda w: ml.Simulator.mujoco(None), "Cannot load the MuJoCo model"),
    (lambda w: physical(w, "<geom", "<gem"), "(?s)Cannot load.*gem"),
    (lambda w: ml.Simulator.mujoco("<mujoco/>"), "no actuator"),
    (lambda w: physical(w, 'ctrlrange="-1 1"'), "Actuator push.*`ctrlrange`"),
    (lambda w: physical(w, repeat=0), "`repeat`"),
    (lambda w: physical(w, repeat=1.5), "`repeat`"),
    (lambda w: physical(w, action_noise=-1), "`action_noise`"),
    (lambda w: physical(w, action_noise=np.nan), "`action_noise`"),
    (lambda w: physical(w, integrator="verlet"), "`integrator`.*implicitfast.*verlet"),
    (lambda w: physical(w, observe=lambda x, w: x), r"`observe\(x\)` raised TypeError"),
    (lambda w: physical(w, reset=w.between(0, 1)), "`reset` must be bounded"),
]


@pytest.mark.parametrize(("make", "message"), SIMULATORS)
def test_bad_simulators(line, make, message):
    with pytest.raises(InputError, match=message):
        make(line)


def test_pure_functions_are_not_taken_for_random_ones(line):
    key, table = jax.random.key(0), np.array([np.nan, 1.0])

    def step(x, u, w):
        x = jax.lax.fori_loop(0, 3, lambda _, x: jax.nn.relu(x) + jax.random.normal(key), x)
        return jax.pure_callback(lambda x: x, x, x + table, vmap_method="sequential")

    assert compiled(line, step=step).state_size == 2


def test_copies_that_all_play_the_same_episodes_are_refused(line):
    class Unseeded(line.Env):
        def __init__(self, rng):
            self.rng = rng

        def reset(self, *, seed=None, options=None):
            return self.rng.uniform(size=2), {}

    ml.Simulator(lambda: Unseeded(RNG))  # it does not reproduce, but it is a fair sample
    with pytest.raises(InputError, match=r"ignores the seed.*self\.np_random"):
        ml.Simulator(lambda: Unseeded(np.random.default_rng(0)))


@pytest.mark.parametrize("module", ["mujoco", "mujoco.batch"])
def test_missing_or_old_mujoco_says_what_to_install(line, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"MuJoCo 4.2 or newer.*pip install.*\[mujoco\]"):
        physical(line)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"initial": START}, "Leave `initial` out"),
        ({"horizon": None}, "needs a `horizon`"),
        ({"horizon": 0}, "`horizon` must be a whole number"),
        ({"horizon": 2.5}, "`horizon` must be a whole number"),
        ({"target": None}, "needs a `target`, unless.*`outcome`"),
        ({"target": ml.Ball([0], 1)}, "`target`.*1 coordinates"),
        ({"unsafe": lambda x: x[0]}, "`unsafe` must be a Box"),
        ({"probability": 90}, "`probability` must be"),
        ({"cost": lambda x, u: x}, "`cost.*one number"),
        ({"cost": lambda x, u: np.abs(u[0])}, "`cost.*jax.numpy"),
    ],
)
def test_bad_problems(line, spec, message):
    with pytest.raises(InputError, match=message):
        line.problem(ml.Simulator(line.Env), **spec)


def test_a_problem_needs_a_simulator_and_a_claim_that_episodes_can_show(line):
    with pytest.raises(InputError, match="System or a Simulator"):
        line.problem(line.Env())
    with pytest.raises(InputError, match=r"Stability.*ReachAvoid"):
        ml.Problem(ml.Simulator(line.Env), ml.Stability(target=START))


@pytest.fixture
def untrained(monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda *_: pytest.fail("it began to train"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sac"}, "`method` must be one of.*rapcpo.*'sac'"),
        ({"method": 3}, "`method` must be one of"),
        ({"method": "dynamics"}, "needs equations"),
        ({"method": "rapcpo:beta=1"}, "no setting `beta`. It has: operator, phi"),
        ({"method": "rapcpo:operator=7"}, "`operator`.*8 or 9"),
        ({"method": "rapcpo:phi=no"}, "`phi`.*0 or 1.*'no'"),
        ({"method": "rapcpo:gamma"}, "`gamma`.*between 0 and 1"),
        ({"method": "rapcpo:threshold=2"}, "`threshold`.*from 0 to 1"),
        ({"method": "ppo-beta:beta=-1"}, "`beta`.*at least 0"),
        ({"method": "ppo-beta:beta=nan"}, "`beta`"),
        ({"method": "saute:budget=0"}, "`budget`.*positive"),
        ({"method": "cppo:alpha=1"}, "`alpha`"),
        ({"certificate": "table"}, "never proved"),
        ({"steps": 0}, "`steps` must be a whole number"),
        ({"steps": 1.5}, "`steps` must be a whole number"),
        ({"seed": -1}, "`seed`"),
        ({"timeout": 0}, "`timeout`"),
        ({"probability": 1}, "No number of episodes validates probability 1"),
        ({"probability": 1 - 1e-12}, r"Validating 0.999999999999 takes [\d,]+ episodes.*--timeout"),
    ],
)
def test_bad_options_are_refused_before_training(line, untrained, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        ml.solve(line.problem(compiled(line)), out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_methods_that_do_not_suit_the_problem(line, untrained):
    reach = line.problem(line.system(), initial=START, horizon=None)
    stay = ml.Problem(line.system(), ml.Stability(target=line.between(-1, 1)))
    for problem, options, message in (
        (reach, {"method": "saute"}, "plan a budget.*from_system"),
        (reach, {"method": "rc-ppo"}, "plan a budget"),
        (reach, {"steps": 1000}, "`steps` is for reinforcement learning"),
        (stay, {"method": "rapcpo"}, "is for ReachAvoid"),
    ):
        with pytest.raises(InputError, match=message):
            ml.solve(problem, **options)
    with pytest.raises(InputError, match="Lower `horizon`"):
        line.problem(compiled(line), horizon=10**6)


def test_settings_reach_the_method():
    assert methods.parse("ppo-beta: beta = 0.3,gamma=0.9,") == methods.METHODS["ppo-beta"](0.3, gamma=0.9)


@pytest.mark.parametrize(
    ("target", "cost", "words"),
    [
        (START, lambda x, u: x[7] ** 2, "`cost.*out of bounds"),
        (ml.Sublevel(lambda x: x[2]), None, "`g.*out of bounds"),
        (START, lambda x, u: u[0] ** 2 + RNG.random(), "`cost` gives different results"),
        (ml.Sublevel(lambda x: x[0] - RNG.random()), None, "`g` gives different results"),
    ],
)
def test_a_cost_or_region_that_compiling_would_change_is_refused(line, target, cost, words):
    with pytest.raises(InputError, match=words):
        ml.Problem(compiled(line), ml.ReachAvoid(target=target, probability=0.9, horizon=5), cost)
