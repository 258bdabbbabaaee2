"""Exact binomial confidence bounds."""

import math

from scipy.special import betaincinv

CONFIDENCE = 0.99
REFUTATION_RISK = 1e-6


def lower_bound(hits: int, trials: int, risk: float = 1 - CONFIDENCE) -> float:
    """Clopper and Pearson's one-sided bound: the p at which `hits` or more have probability `risk`."""
    return float(betaincinv(hits, trials - hits + 1, risk)) if hits else 0.0


def episodes_needed(probability: float) -> float:
    """The fewest episodes that can validate a probability, which they do if all succeed."""
    return math.inf if probability == 1 else math.ceil(math.log(1 - CONFIDENCE) / math.log(probability))
