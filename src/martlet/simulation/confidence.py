"""Exact binomial confidence bounds."""

import math
from bisect import bisect_left
from typing import NamedTuple

from scipy.special import betaincinv

CONFIDENCE = 0.99
MARGIN = 2.3  # standard deviations
REFUTATION_RISK = 1e-6


def lower_bound(hits: int, trials: int, risk: float = 1 - CONFIDENCE) -> float:
    """Clopper and Pearson's one-sided bound: the p at which `hits` or more have probability `risk`."""
    return float(betaincinv(hits, trials - hits + 1, risk)) if hits else 0.0


def episodes_needed(probability: float) -> float:
    """The fewest episodes that can validate a probability, which they do if all succeed."""
    return math.inf if probability == 1 else math.ceil(math.log(1 - CONFIDENCE) / math.log(probability))


class Test(NamedTuple):
    episodes: int
    tolerated: float  # the largest share of them that may miss, for the probability to be validated

    def error(self, *samples: float) -> float:
        """The standard deviation of the sum of miss rates near `tolerated`, over samples of these sizes."""
        return math.sqrt(self.tolerated * (1 - self.tolerated) * sum(1 / size for size in samples))

    def clearing(self, sample: float) -> float:
        """A policy that misses less than this, on a sample of this size, is likely to pass."""
        return self.tolerated - MARGIN * self.error(sample, self.episodes)


def planned_test(probability: float, cheap: float, affordable: float) -> Test:
    """The final test, where so many episodes are `cheap` and so many `affordable`.

    The more episodes, the nearer to the probability a policy may be, and so the cheaper. It has more than
    are affordable only if fewer could hardly validate.
    """
    wanted = max(100 / (1 - probability), min(cheap, 50_000))
    episodes = round(max(min(wanted, affordable), 2 * episodes_needed(probability), 100))
    first = bisect_left(
        range(episodes + 1), True, key=lambda hits: lower_bound(hits, episodes) >= probability
    )
    return Test(episodes, 1 - first / episodes)
