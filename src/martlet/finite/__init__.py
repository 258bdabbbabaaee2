"""RAPCPO on finite MDPs, where each learned quantity can be set beside its exact value.

Equation numbers are those of Pan, Wu, Xue and Xue, arXiv 2605.11975.
"""

from martlet.finite.exact import (
    clamped_operator,
    clamped_value,
    compensation,
    cost_value,
    fixed_gamma_value,
    reach_probability,
    sampled_value,
)
from martlet.finite.lake import PAPER_MAP, PAPER_MOVES, frozen_lake, lake_policy
from martlet.finite.mdp import MDP
from martlet.finite.tabular import Learned, actor_critic, fit_critics

__all__ = [
    "MDP",
    "PAPER_MAP",
    "PAPER_MOVES",
    "Learned",
    "actor_critic",
    "clamped_operator",
    "clamped_value",
    "compensation",
    "cost_value",
    "fit_critics",
    "fixed_gamma_value",
    "frozen_lake",
    "lake_policy",
    "reach_probability",
    "sampled_value",
]
