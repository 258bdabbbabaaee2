import numpy as np
import pytest
from scipy import stats

import martlet as ml
from martlet.model.precision import float64
from martlet.model.sampling import NoiseSampler, RegionSampler

STATES, COUNT = ml.Box([-4, -4], [4, 4]), 20_000


def starts(region):
    with float64():
        return RegionSampler("initial", region, STATES).uniform(np.random.default_rng(0), COUNT)


@pytest.mark.parametrize(
    ("region", "part", "share"),
    [
        (ml.Box([-1, 0], [0, 1]) | ml.Box([1, 0], [4, 1]), lambda x, y: x <= 0, 1 / 4),
        (ml.Box([0, 0], [2, 1]) | ml.Box([1, 0], [3, 1]), lambda x, y: abs(x - 1.5) < 0.5, 1 / 3),
        (ml.Ball([0, 0], 2), lambda x, y: np.hypot(x, y) < 1, 1 / 4),
        (ml.Ball([0, 0], 1) | ml.Box([0, 0], [1, 1]), lambda x, y: (x > 0) & (y > 0), 1 / (1 + 0.75 * np.pi)),
        (ml.Ball([0, 0], 2) & ~ml.Ball([0, 0], 1), lambda x, y: np.hypot(x, y) < 1.5, 1.25 / 3),
        (ml.Box([0, 0.1], [1, 0.1]) | ml.Box([2, 0], [2, 3]), lambda x, y: y == 0.1, 1 / 4),
        (ml.Box([0.1, 0], [0.1, 0]) | ml.Ball([0.3, 1], 0), lambda x, y: x == 0.3, 1 / 2),
        (ml.Box([0, 0], [1, 1]) | ml.Box([3, 3], [3, 3]), lambda x, y: x == 3, 0),
        (ml.Box([3, -np.inf], [np.inf, np.inf]), lambda x, y: y > 2, 1 / 4),
        (ml.Sublevel(lambda x: x[0] - x[1]), lambda x, y: x > 0, 1 / 4),
    ],
)
def test_starts_are_uniform(region, part, share):
    x = starts(region)
    assert x.shape == (COUNT, 2) and np.abs(x).max() <= 4
    assert part(*x.T).mean() == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / COUNT))


def test_each_noise_has_its_distribution():
    noise = NoiseSampler((ml.Uniform([1], [3]), ml.Triangular([-1], [3]), ml.Gaussian([2], [0.5])))
    w = noise.draw(np.random.default_rng(0), COUNT)
    for draws, law in zip(
        w.T, (stats.uniform(1, 2), stats.triang(0.5, -1, 4), stats.norm(2, 0.5)), strict=True
    ):
        assert stats.kstest(draws, law.cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(w.T) - np.eye(3)).max() < 0.03
