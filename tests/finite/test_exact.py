import numpy as np
import pytest

from martlet import finite

# Figure 8 of Pan, Wu, Xue and Xue, arXiv 2605.11975: the true reach-avoid probability.
FIGURE_8 = [
    [0.0026, 0.0026, 0.0000, 0.0017, 0.0033, 0.0040, 0.0000, 0.0049],
    [0.0026, 0.0026, 0.0000, 0.0000, 0.0027, 0.0047, 0.0049, 0.0049],
    [0.0000, 0.0026, 0.0052, 0.0045, 0.0000, 0.0052, 0.0050, 0.0049],
    [0.0029, 0.0000, 0.0084, 0.0084, 0.0124, 0.0058, 0.0000, 0.0025],
    [0.0058, 0.0087, 0.0116, 0.0000, 0.0228, 0.0000, 0.0943, 0.0000],
    [0.0000, 0.0088, 0.0176, 0.0324, 0.0561, 0.1130, 0.2829, 0.0000],
    [0.0000, 0.0000, 0.0000, 0.0236, 0.0266, 0.0000, 0.6415, 0.8207],
    [0.0000, 0.0000, 0.0000, 0.0118, 0.0000, 0.0000, 0.8207, 1.0000],
]


@pytest.fixture(params=range(25))
def case(request):
    """A sparse random MDP with a stochastic policy. State 0 is the target, 1 unsafe, and 2 and 3 a trap."""
    rng = np.random.default_rng(request.param)
    states = np.arange(12)
    weights = rng.random((12, 3, 12)) * (rng.random((12, 3, 12)) < 0.2) + 0.1 * np.eye(12)[:, None]
    weights[2:4] = np.eye(12)[[3, 2], None]
    scale = rng.uniform(0.5, 5)
    mdp = finite.MDP(
        weights / weights.sum(2, keepdims=True),
        target=states == 0,
        unsafe=states == 1,
        g=scale * 10 ** rng.uniform(-2, 0.5, 12),
        M=scale,
    )
    return mdp, rng.dirichlet(np.ones(3), 12), rng.choice([0.5, 0.9, 0.999])


def steps(mdp, policy):
    return (policy[:, :, None] * mdp.transitions).sum(1)


def test_the_lake_gives_the_papers_table():
    found = finite.reach_probability(finite.frozen_lake(), finite.lake_policy())
    assert found == pytest.approx(np.ravel(FIGURE_8), abs=1e-4)


@pytest.mark.parametrize(
    ("solve", "sign", "g", "expected", "positive"),
    [
        (finite.fixed_gamma_value, 1, 1, [0.0024, 0.2810, 0.6383, 0.8179], 41),
        (finite.clamped_value, -1, 1, [-0.9554, -0.4317, 0.2828, 0.6404], 3),
        (finite.sampled_value, -1, 1, [-0.9554, -0.4317, 0.2828, 0.6404], 3),
        (finite.clamped_value, -1, 0.1, [-0.0976, 0.1191, 0.5575, 0.7776], 4),
        (finite.sampled_value, -1, 0.1, [-0.0934, 0.2097, 0.6027, 0.8002], 6),
    ],
)
def test_the_bounds_on_the_lake(solve, sign, g, expected, positive):
    lake = finite.frozen_lake(g=g)
    bound = sign * solve(lake, finite.lake_policy(), 0.999)
    assert bound.reshape(8, 8)[[0, 5, 6, 6], [0, 6, 6, 7]] == pytest.approx(expected, abs=1e-4)
    assert (bound[lake.free] > 0).sum() == positive


def test_the_probability_is_the_limit_of_long_episodes(case):
    mdp, policy, _ = case
    absorbing = np.where(mdp.free[:, None], steps(mdp, policy), np.eye(12))
    limit = np.linalg.matrix_power(absorbing, 2**20) @ mdp.target
    assert finite.reach_probability(mdp, policy) == pytest.approx(limit, abs=1e-8)


@pytest.mark.parametrize(("leak", "expected"), [(0, 0), (1e-30, 0.75)])
def test_a_loop_counts_as_failure_only_if_it_has_no_exit(leak, expected):
    moves = np.array([[0, 1, 0, 0], [1, 0, 3 * leak, leak], [0, 0, 1, 0], [0, 0, 1, 0]])
    mdp = finite.MDP(moves[:, None], target=np.arange(4) == 2, unsafe=np.arange(4) == 3)
    assert finite.reach_probability(mdp, [0] * 4) == pytest.approx([expected, expected, 1, 0])


def test_the_clamped_operator_contracts(case):
    mdp, _, gamma = case
    for u, v in np.random.default_rng(0).normal(0, mdp.M, (20, 2, 12)):
        gap = finite.clamped_operator(*case, u) - finite.clamped_operator(*case, v)
        assert np.abs(gap).max() <= gamma * np.abs(u - v).max() + 1e-12


def test_the_values_solve_their_equations(case):
    mdp, policy, gamma = case
    p, g, h = steps(mdp, policy), mdp.g, mdp.h
    v8, v9, v40 = finite.fixed_gamma_value(*case), finite.clamped_value(*case), finite.sampled_value(*case)
    assert v8 == pytest.approx(mdp.target + gamma * mdp.free * (p @ v8))
    assert v9 == pytest.approx(np.maximum(h, np.minimum(g, gamma * p @ v9)))
    assert v9 == pytest.approx(finite.clamped_operator(*case, v9))
    assert v40 == pytest.approx((p * np.maximum(h[:, None], np.minimum(g[:, None], gamma * v40))).sum(1))


def test_the_bounds_are_ordered_and_below_the_probability(case):
    mdp, policy, _ = case
    bounds = [
        -finite.clamped_value(*case) / mdp.M,
        -finite.sampled_value(*case) / mdp.M,
        finite.fixed_gamma_value(*case),
        finite.reach_probability(mdp, policy),
    ]
    assert np.diff(bounds, axis=0).min() >= -1e-10


def test_phi_turns_the_fixed_gamma_value_into_the_probability(case):
    truth, phi = finite.reach_probability(*case[:2]), finite.compensation(*case)
    assert (finite.fixed_gamma_value(*case) / phi)[truth > 0] == pytest.approx(truth[truth > 0])
    assert np.array_equal(np.isnan(phi), truth == 0)


def test_cost_stops_at_the_target_and_a_crash_is_paid_once():
    # Aiming down from the middle of one row: stay, fall and arrive each have probability 1/3.
    lake = finite.frozen_lake("HFG", crash_cost=6)
    middle = (1 + 0.9 * 6 / 3) / (1 - 0.9 / 3)
    assert finite.cost_value(lake, finite.lake_policy("HDG"), 0.9) == pytest.approx([6, middle, 0])
