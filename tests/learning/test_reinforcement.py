"""The pure pieces of reinforcement learning, against brute force."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.stats import binom

import martlet as ml
from martlet.learning.rectification import rectified
from martlet.learning.reinforcement.actor import Actions, Senses, forward, fresh, fresh_actor
from martlet.learning.reinforcement.baselines import Cppo, PpoBeta, Respo
from martlet.learning.reinforcement.method import News, Steps
from martlet.learning.reinforcement.ppo import CLIP, Ppo
from martlet.learning.reinforcement.rapcpo import THRIFT, Rapcpo
from martlet.learning.reinforcement.recipes import PROVABLE
from martlet.learning.reinforcement.returns import LAMBDA, centred, clamped_return, lambda_return
from martlet.simulation.confidence import episodes_needed, planned_test
from martlet.simulation.episodes import SUCCESS, Tally

T, SLOTS = 9, 12


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def over(rng):
    over = rng.random((T, SLOTS)) < 0.25
    over[:, 0], over[:, 1], over[-1, 2] = False, True, True
    return over


def uniform(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def mixed(backup, values, over, final):
    """Every k-step target, unrolled one by one, under the weights (1 - λ) λ^(k-1)."""

    def target(t, i, k):
        if k == 0 or t == T:
            return values[t, i]
        return backup(t, i, final[t, i] if over[t, i] else target(t + 1, i, k - 1))

    weights = (1 - LAMBDA) * LAMBDA ** np.arange(T)
    weights[-1] += 1 - weights.sum()
    return [[weights @ [target(t, i, k + 1) for k in range(T)] for i in range(SLOTS)] for t in range(T)]


def test_lambda_return(rng, over):
    gains, values = uniform(rng, T, SLOTS), uniform(rng, T + 1, SLOTS)
    expected = mixed(lambda t, i, later: gains[t, i] + 0.9 * later, values, over, 0 * gains)
    np.testing.assert_allclose(lambda_return(gains, values, over, 0.9), expected, atol=1e-5)


def test_clamped_return(rng, over):
    g, final, values = uniform(rng, T, SLOTS) + 0.7, uniform(rng, T, SLOTS), uniform(rng, T + 1, SLOTS)
    expected = mixed(lambda t, i, later: min(g[t, i], 0.9 * later), values, over, final)
    found = clamped_return(lambda g, later: jnp.minimum(g, 0.9 * later), g, values, over, final)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("operator", [8, 9])
def test_the_targets_of_rapcpo(rng, over, operator):
    kind, g = rng.integers(3, size=over.shape), abs(uniform(rng, T + 1, SLOTS))
    won, failed, cost = over & (kind == 0), over & (kind == 1), abs(uniform(rng, T, SLOTS))
    g_after = np.where(won, -1, g[1:])
    steps = Steps(np.ones_like(over), over, won, failed, g, g_after, cost, None, None, None, 2.0)
    reach, dear, phi = values = uniform(rng, 3, T + 1, SLOTS)
    phi[:] = 0.6 + 0.3 * phi
    lesson = Rapcpo(operator, gamma=0.9, pull=0).assess(steps, jnp.array(values), Rapcpo.duals, None)

    if operator == 9:
        final = np.where(failed, 1, g_after)
        expected = mixed(lambda t, i, later: min(g[t, i], 0.9 * later), reach, over, final)
    else:
        expected = mixed(lambda t, i, later: 0.9 * later, reach, over, -1.0 * won)
    np.testing.assert_allclose(lesson.targets[0], expected, atol=1e-5)
    expected = mixed(lambda t, i, later: cost[t, i] / 2 + later, dear, over, 0 * cost)
    np.testing.assert_allclose(lesson.targets[1], expected, atol=1e-5)

    labels, weights = np.asarray(lesson.targets[2]), np.asarray(lesson.weights[2])
    for t, i in np.ndindex(T, SLOTS):
        if over[t:, i].any():
            left = over[t:, i].argmax() + 1
            expected = 0.9**left, float(won[t + left - 1, i])
        else:
            expected = 0.9 ** (T - t) * phi[T, i], np.clip(-reach[T, i] / phi[T, i], 0, 1)
        assert (labels[t, i], weights[t, i]) == pytest.approx(expected, abs=1e-5)


def test_cost_counts_only_in_the_feasible_set(rng, over):
    g, cost = abs(uniform(rng, T + 1, SLOTS)), abs(uniform(rng, T, SLOTS))
    running = rng.random(over.shape) < 0.9
    steps = Steps(running, over, over, over & False, g, g[1:], cost, None, None, None, 1.0)
    values = uniform(rng, 3, T + 1, SLOTS)
    values[2] = 0.8
    lesson = Rapcpo(threshold=0.5).assess(steps, jnp.array(values), Rapcpo.duals, None)
    inside = values[0, :-1] <= -0.5 * 0.8  # (15)
    for advantage, where in zip(lesson.advantages, (inside, inside, ~inside), strict=True):
        assert ((np.asarray(advantage) != 0) == (where & running)).all()


def test_centring_nothing_gives_zeros():
    assert centred(np.ones(3), np.zeros(3, bool)).tolist() == [0, 0, 0]


def test_the_symmetric_projection(rng):
    def off(a, b):
        return a - b * np.linalg.lstsq(b[:, None], a)[0]

    for r, c, out in rng.normal(size=(50, 3, 4)):
        mix = rectified(r, c, out) - out
        np.testing.assert_allclose(mix, off(r, c) + off(c, r) if r @ c < 0 else r + c, atol=1e-9)
        assert mix @ r >= 0 and mix @ c >= 0
    zero = np.zeros(4, np.float32)
    assert (rectified(zero, zero, out) == out).all() and (rectified(r, zero, zero) == r).all()


def actions_for(choices):
    box = ml.Box([3], [2 + choices]) if choices else ml.Box([-1, 2], [3, 2.5])
    return Actions(SimpleNamespace(system=SimpleNamespace(actions=box, choices=choices, observation_size=3)))


@pytest.mark.parametrize(("choices", "method"), [(None, Rapcpo()), (4, PpoBeta())])
def test_the_ppo_gradient_is_that_of_the_clipped_loss(rng, choices, method):
    actions, count = actions_for(choices), 3 if isinstance(method, Rapcpo) else 1
    scales = SimpleNamespace(senses=Senses(1, np.zeros(3), np.ones(3)))
    ppo = Ppo(method, SimpleNamespace(actions=actions, plant=None), scales, 10, PROVABLE)
    actor, x, advantages = fresh_actor(rng, 3, 5, actions.size), uniform(rng, 64, 3), uniform(rng, 64, count)
    advantages[:, 1:2] -= advantages[:, :1]  # so that they conflict
    dice, shift = actions.dice(rng, 64), 0.5 * uniform(rng, 64)  # the ratios reach both clips

    @jax.jit
    def both(actor):
        output, (flat, unflatten) = forward(actor.layers, x), ravel_pytree(actor)
        draw, _ = actions.sample(output, actor.log_std, dice)

        def density(actor):
            output = forward(actor.layers, x)
            if choices:
                return (jax.nn.softmax(output) * draw).sum(axis=1)
            return jax.scipy.stats.norm.pdf(draw, output, jnp.exp(actor.log_std)).prod(axis=1)

        def losses(flat):
            new = unflatten(flat)
            ratio = (density(new) / density(actor) * jnp.exp(shift))[:, None]
            gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages)
            entropy = actions.entropy(forward(new.layers, x), new.log_std).mean()
            return -gain.mean(axis=0).at[-1].add(0.1 * entropy)

        old = actions.log_density(output, actor.log_std, draw) - shift
        found, _ = ppo._actor_gradient(actor, (x, draw, 0.0, old, advantages), 0.1)
        return ravel_pytree(found)[0], method.combine(jax.jacrev(losses)(flat))

    found, expected = both(actor)
    assert abs(expected).max() > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("choices", [None, 4])
@pytest.mark.parametrize("budgeted", [False, True])
def test_the_exported_policy_is_the_actor_without_its_dice(rng, choices, budgeted):
    actions, waves = actions_for(choices), (uniform(rng, 5, 3), uniform(rng, 5))
    senses = Senses(9.0, np.array([10, 0, -3.0]), np.array([4, 0.01, 0]), waves)
    seen = (senses.mean + rng.normal(size=(200, 3)) * [4, 0.2, 1]).astype(np.float32)
    *hidden, (matrix, bias) = fresh(rng, 8 + budgeted, 16, actions.size)
    layers, planner = [*hidden, (100 * matrix, bias)], fresh(rng, 8, 16, 1) if budgeted else None
    x = senses.standard(seen)
    if budgeted:
        planner[-1] = 50 * planner[-1][0], planner[-1][1]
        x = jnp.concatenate([x, forward(planner, x)], axis=1)
    _, expected = actions.sample(forward(layers, x), np.zeros(actions.size), 0)
    assert len(np.unique(expected)) > 2
    np.testing.assert_allclose(actions.export(senses, layers, planner)(seen), expected, atol=1e-4)


def test_a_tie_between_discrete_actions_goes_to_the_first(rng):
    layers = [*fresh(rng, 3, 2, 4)[:2], (np.zeros((4, 2), np.float32), np.float32([0, 1, 1, 0]))]
    assert actions_for(4).export(Senses(1, np.zeros(3), np.ones(3)), layers, None)([1, 2, 3]) == 4


def test_discrete_draws_follow_the_softmax(rng):
    actions, chances = actions_for(4), np.array([0.1, 0.2, 0.3, 0.4])
    draw, _ = actions.sample(np.log(chances), None, actions.dice(rng, 20_000))
    np.testing.assert_allclose(draw.mean(axis=0), chances, atol=0.012)


def test_running_moments_skip_what_is_not_counted(rng):
    seen, counted = rng.normal([1000, 0], [1, 5], (4, 6, 5, 2)), rng.random((4, 6, 5)) < 0.7
    counted[2], senses = False, Senses(0.0, np.zeros(2), np.zeros(2))
    seen[~counted] = np.nan
    with jax.enable_x64(True):
        for window, running in zip(seen, counted, strict=True):
            senses = senses.joined(window, running)
    np.testing.assert_allclose(senses.mean, seen[counted].mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(senses.variance, seen[counted].var(axis=0), rtol=1e-3)


@pytest.mark.parametrize("probability", [1e-6, 0.5, 0.9, 0.999, 0.99999])
@pytest.mark.parametrize("trained", [0, 10**5, 10**8])
def test_the_planned_test_tolerates_as_many_misses_as_it_can(probability, trained):
    episodes, tolerated = planned_test(probability, trained / 400, trained / 40)
    misses = round(tolerated * episodes)
    assert binom.cdf(misses, episodes, 1 - probability) <= 0.01
    assert binom.cdf(misses + 1, episodes, 1 - probability) > 0.01 and misses >= 0
    assert episodes <= max(trained / 40, 2 * episodes_needed(probability), 100)


def news(miss, cost=1.0, progress=1.0):
    ended = Tally(np.full(9, SUCCESS), np.ones(9), np.full(9, cost))
    return News(miss, miss, cost, 0.1, ended, progress, 0.02)


def test_rapcpo_weighs_cost_more_only_while_misses_are_rare():
    adapt, start = Rapcpo().adapt, (-1.0, -1.0, 0.0)
    rare, right, common = (adapt(start, news(miss)) for miss in (0.01, 0.118, 0.418))  # it aims at 0.118
    assert right == pytest.approx(start) and rare[0] > -1 > common[0] and rare[1] > -1 > common[1]
    assert (rare[2], common[2]) == (0, pytest.approx(0.2))
    for _ in range(200):
        rare, common = adapt(rare, news(0)), adapt(common, news(1))
    assert (common[1], rare[1]) == THRIFT
    assert adapt(common, news(1, progress=0.2))[0] > common[0]  # early on, cost keeps a weight


@pytest.mark.parametrize(("method", "index"), [(Cppo(budget=2), 0), (Respo(budget=2), 1)])
def test_multipliers_rise_over_the_budget_and_fall_under_it(method, index):
    over, under = (method.adapt((1.0, 1.0), news(0, cost))[index] for cost in (5, 0.5))
    assert over > 1 > under
