"""Algorithm 1's actor: a softmax over logits that stay in a box."""

from dataclasses import dataclass

import numpy as np

from martlet.finite.checks import Array
from martlet.finite.critics import PHI_FLOOR, Critics
from martlet.finite.mdp import MDP
from martlet.learning.rectification import rectified

LOGIT_LIMIT = 5.0
ACTOR_DECAY, DECAY_EPISODES = 0.8, 100


def softmax(logits: Array) -> Array:
    weights = np.exp(logits)
    return weights / weights.sum(1, keepdims=True)


def gradient(policy: Array, q: Array) -> Array:
    """E_a[Q grad log pi] in each state, which for a softmax is pi (Q - E_a Q)."""
    return policy * (q - (policy * q).sum(1, keepdims=True))


@dataclass(frozen=True)
class Actor:
    p: float
    rate: float
    rectify: bool

    def step(self, mdp: MDP, critics: Critics, logits: Array, visited: list[int], episode: int) -> Array:
        """(20) to (23), averaged over the visited states. By (15), m = 1 where -V / (M phi) >= p."""
        policy = softmax(logits)
        share = np.bincount(visited, minlength=len(logits))[:, None] / len(visited)
        feasible = (critics.estimate(mdp, policy) >= self.p)[:, None]
        q = np.minimum(mdp.g[:, None], critics.reach)
        reach = share * gradient(policy, q) / np.maximum(critics.phi, PHI_FLOOR)[:, None]
        cost = share * gradient(policy, critics.cost)
        parts = [part.ravel() for part in (reach * feasible, cost * feasible, reach * ~feasible)]
        direction = rectified(*parts) if self.rectify else np.sum(parts, axis=0)
        rate = self.rate * (1 + episode / DECAY_EPISODES) ** -ACTOR_DECAY
        return np.clip(logits - rate * direction.reshape(logits.shape), -LOGIT_LIMIT, LOGIT_LIMIT)
