import pytest
from scipy.stats import binom

from martlet.simulation.confidence import episodes_needed, lower_bound


def test_known_values():
    assert lower_bound(0, 50) == 0
    assert lower_bound(50, 50) == pytest.approx(0.01 ** (1 / 50), rel=1e-12)
    assert lower_bound(1, 50) == pytest.approx(1 - 0.99 ** (1 / 50), rel=1e-12)
    assert lower_bound(5, 10, 0.025) == pytest.approx(0.187086, abs=1e-6)  # as in the printed tables


@pytest.mark.parametrize(
    ("hits", "trials", "risk"), [(95, 100, 0.01), (3, 10**6, 1e-7), (999_990, 10**6, 0.01)]
)
def test_the_bound_leaves_exactly_the_risk(hits, trials, risk):
    assert binom.sf(hits - 1, trials, lower_bound(hits, trials, risk)) == pytest.approx(risk, rel=1e-6)


@pytest.mark.parametrize("probability", [0.5, 0.9, 0.999, 0.999999])
def test_episodes_needed_is_the_fewest(probability):
    n = episodes_needed(probability)
    assert lower_bound(n - 1, n - 1) < probability <= lower_bound(n, n)
