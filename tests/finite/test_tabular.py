import re
from pathlib import Path

import numpy as np
import pytest

from martlet import finite

POND = finite.frozen_lake("SFF\nFHF\nFFG", g=0.1, crash_cost=2)
WANDERING = np.tile([0.1, 0.4, 0.4, 0.1], (9, 1))
EXACT = {
    "clamped": finite.clamped_value(POND, WANDERING, 0.9),
    "sampled": finite.sampled_value(POND, WANDERING, 0.9),
    "fixed-gamma": -finite.fixed_gamma_value(POND, WANDERING, 0.9),
}
SAFE, CHEAP = 0, 1


def routes(success, cost):
    """One choice in state 0, between routes that end in the target or crash."""
    moves = [[0, chance, 1 - chance] for chance in success]
    return finite.MDP([moves] * 3, target=[False, True, False], unsafe=[False, False, True], cost=[cost] * 3)


@pytest.mark.parametrize("operator", EXACT)
def test_the_critics_approach_the_exact_values(operator):
    few, many = (
        finite.fit_critics(POND, WANDERING, gamma=0.9, operator=operator, episodes=n) for n in (100, 20000)
    )
    errors = {name: np.abs(many.value - exact).max() for name, exact in EXACT.items()}
    assert min(errors, key=errors.get) == operator
    assert errors[operator] < min(0.04, np.abs(few.value - EXACT[operator]).max())
    assert many.cost == pytest.approx(finite.cost_value(POND, WANDERING, 0.9), rel=0.04)
    assert many.phi[POND.free] == pytest.approx(
        finite.compensation(POND, WANDERING, 0.9)[POND.free], abs=0.02
    )
    assert many.policy == pytest.approx(WANDERING)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("p", "route"), [(0.5, CHEAP), (0.99, SAFE)])
def test_the_cheap_route_is_taken_only_where_it_is_feasible(p, route, seed):
    mdp = routes(success=[1, 0.9, 0], cost=[3, 1, 2])
    learned = finite.actor_critic(mdp, p, seed=seed)
    assert learned.policy[0, route] > 0.8
    assert finite.reach_probability(mdp, learned.policy)[0] >= p


def test_cost_decides_between_routes_that_are_equally_safe():
    for cost in ([3, 1], [1, 3]):
        learned = finite.actor_critic(routes([1, 1], cost), 0.5, episodes=500)
        assert learned.policy[0, np.argmin(cost)] > 0.95


def test_the_projection_cancels_gradients_that_are_exactly_opposed():
    mdp = routes(success=[1, 0.9], cost=[3, 1])
    early, late = (finite.actor_critic(mdp, 0.5, episodes=n).policy[0, CHEAP] for n in (500, 1000))
    assert late == pytest.approx(early, abs=1e-6)
    assert late < 0.5
    assert finite.actor_critic(mdp, 0.5, episodes=1000, rectify=False).policy[0, CHEAP] > 0.99


def test_the_actor_learns_to_cross_a_slippery_lake():
    learned = finite.actor_critic(POND, 0.9, actor_rate=10)
    assert finite.reach_probability(POND, learned.policy)[0] > 0.9


def test_the_logits_stay_in_their_box():
    learned = finite.actor_critic(routes([1, 0], [1, 1]), 1, episodes=100, actor_rate=1e6)
    assert learned.policy[0, 1] == pytest.approx(1 / (1 + np.exp(10)))


def test_the_seed_decides_the_run():
    first, again, other = (finite.actor_critic(POND, 0.5, episodes=120, seed=s).policy for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_episode_cut_at_the_horizon_gives_phi_no_label():
    learned = finite.fit_critics(POND, WANDERING, episodes=50, horizon=1, start=0)
    assert learned.steps == 50
    assert (learned.phi[POND.free] == 0.5).all()


def test_the_example_in_the_manual_runs(capsys):
    page = (Path(__file__).parents[2] / "docs/finite.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    exec(code, {})
    promised = [float(number) for number in re.findall(r"# (-?\d\.\d+)", code)]
    assert [float(line) for line in capsys.readouterr().out.split()] == pytest.approx(promised, abs=0.01)
