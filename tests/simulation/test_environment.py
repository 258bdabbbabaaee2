"""A problem as a Gymnasium environment."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import martlet as ml

START, TARGET, UNSAFE = ml.Box([1], [1]), ml.Box([-0.1], [0.1]), ml.Box([1.7], [2])


def system(step=lambda x, u, w: x + 0.25 * u, **options):
    return ml.System(step, ml.Box([-2], [2]), ml.Box([-1], [1]), **options)


def play(env, policy, **reset):
    """The rewards of one episode, and how it ends."""
    (seen, _), rewards, ends = env.reset(**reset), [], [False]
    while not any(ends):
        seen, reward, *ends, info = env.step(policy(seen))
        assert seen in env.observation_space
        rewards.append(reward)
    return rewards, *ends, info["is_success"]


def test_reach_avoid_has_its_documented_endings_and_rewards():
    spec = ml.ReachAvoid(initial=START, target=TARGET, unsafe=UNSAFE, horizon=5, probability=0.9)
    env = ml.environment(ml.Problem(system(), spec, lambda x, u: u[0] ** 2), stake=9)
    assert play(env, lambda _: [-7.0]) == (pytest.approx([1.5, 1.5, 1.5, 9.5]), True, False, True)
    assert play(env, lambda _: [1.0]) == (pytest.approx([-3.5, -3.5, -10]), True, False, False)
    assert play(env, lambda _: [0.0]) == (pytest.approx([0] * 5), False, True, False)
    assert play(env, lambda _: [np.nan]) == ([-9], True, False, False)
    assert play(env, lambda _: [1.0], options={"state": [0]}) == ([9], True, False, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0.0])
    with pytest.raises(ml.InputError, match="must have 1 numbers"):
        env.reset(options={"state": [0, 0]})
    assert not jax.config.jax_enable_x64


def test_stability_goes_on_in_the_target():
    env = ml.environment(ml.Problem(system(), ml.Stability(initial=START, target=TARGET)), max_steps=6)
    rewards, *ends = play(env, lambda x: -4 * x)
    assert rewards[-2:] == [1, 1] and ends == [False, True, True]


@pytest.mark.filterwarnings("error")
def test_a_bare_system_passes_the_checker_and_has_only_to_stay_in_its_states():
    env = ml.environment(system(), max_steps=20)
    check_env(env)
    assert play(env, lambda _: [0.0]) == ([0] * 20, False, True, True)
    assert play(env, lambda _: [1.0], options={"state": [1.9]}) == ([-100], True, False, False)


@pytest.mark.filterwarnings("error")
def test_parameters_are_hidden_and_one_draw_serves_the_sensor_and_the_step():
    noisy = system(
        lambda x, u, w, p: x + w + p * u,
        noise=ml.Gaussian([0], [0.1]),
        observe=lambda x, w: jnp.append(x, w),
        parameters=ml.Box([0.1], [0.2]),
    )
    env = ml.environment(ml.Problem(noisy, ml.Safety(initial=START, horizon=9, probability=0.9)))
    check_env(env)
    (x, w), before = env.reset(seed=1)
    after, gain = env.step([-1.0])[4]["state"], before["state"][1]
    assert 0.1 <= gain <= 0.2 and after == pytest.approx([x + w - gain, gain]) and w != 0
    assert env.reset()[1]["state"][1] != gain


def test_a_policy_that_is_chosen_by_its_rewards_is_proved_as_it_is():
    spec = ml.ReachAvoid(initial=ml.Box([0.9], [1.1]), target=TARGET, unsafe=UNSAFE, probability=0.99)
    problem = ml.Problem(system(lambda x, u, w: x + 0.25 * u + w, noise=ml.Uniform([-0.01], [0.01])), spec)
    env = ml.environment(problem, max_steps=10)
    gain = max((2, 0, -0.1, -3), key=lambda gain: sum(play(env, lambda x: gain * x, seed=0)[0]))
    assert gain == -3 and ml.verify(problem, lambda x: gain * x).verdict == "proved"


def test_what_is_no_environment_is_refused():
    for words, problem, options in (
        ("has a Simulator", "swing-up", {}),
        ("`stake`", system(), {"stake": -1}),
        ("`max_steps`", system(), {"max_steps": 0}),
    ):
        with pytest.raises(ml.InputError, match=words):
            ml.environment(problem, **options)
