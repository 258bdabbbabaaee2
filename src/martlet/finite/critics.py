"""The three tables that Algorithm 1 learns about a policy, and their updates from one episode."""

import numpy as np

from martlet.finite.checks import Array
from martlet.finite.mdp import MDP

OPERATORS = "clamped", "sampled", "fixed-gamma"
PHI_FLOOR = 1e-6
# The n-th update of an entry has step n^-decay. The actor's decay lies between these two.
CRITIC_DECAY, PHI_DECAY = 0.6, 1.0

Step = tuple[int, int, int]  # state, action, next state


class Critics:
    """`reach[x, a]` and `cost[x, a]` by temporal differences, and `phi[x]` by regression.

    (9) clamps an expectation, which no single sample estimates without bias. So `reach` holds gamma E V'
    and is clamped when read. The operator "sampled" clamps each sample as (31) does, and so learns (40).
    "fixed-gamma" learns -M times (8): failure is worth 0, not M, and then no clamp binds.
    """

    def __init__(self, mdp: MDP, operator: str) -> None:
        self.reach, self.cost, self.visits = np.zeros((3, *mdp.cost.shape))
        self.phi = np.where(mdp.target, 1.0, 0.5)
        self.labels = np.zeros(len(self.phi))
        self._reach_end = mdp.M * mdp.unsafe * (operator != "fixed-gamma") - mdp.M * mdp.target
        self._cost_end = mdp.crash_cost * mdp.unsafe
        self._sample_cap = mdp.g if operator == "sampled" else np.full(len(self.phi), np.inf)

    def reach_value(self, mdp: MDP, policy: Array) -> Array:
        return np.where(mdp.free, np.minimum(mdp.g, (policy * self.reach).sum(1)), self._reach_end)

    def cost_value(self, mdp: MDP, policy: Array) -> Array:
        return np.where(mdp.free, (policy * self.cost).sum(1), self._cost_end)

    def estimate(self, mdp: MDP, policy: Array) -> Array:
        """(13): -V / (M phi)."""
        return -self.reach_value(mdp, policy) / (mdp.M * np.maximum(self.phi, PHI_FLOOR))

    def update(self, mdp: MDP, policy: Array, gamma: float, episode: list[Step]) -> None:
        """(17) and (32) at each step. Then, after a success at time T, (19) with labels gamma^(T - t)."""
        free = mdp.free
        for x, a, y in episode:
            if free[y]:
                reach, cost = min(mdp.g[y], policy[y].dot(self.reach[y])), policy[y].dot(self.cost[y])
            else:
                reach, cost = self._reach_end[y], self._cost_end[y]
            self.visits[x, a] += 1
            rate = self.visits[x, a] ** -CRITIC_DECAY
            self.reach[x, a] += rate * (min(self._sample_cap[x], gamma * reach) - self.reach[x, a])
            self.cost[x, a] += rate * (mdp.cost[x, a] + gamma * cost - self.cost[x, a])
        if mdp.target[episode[-1][2]]:
            for t, (x, _, _) in enumerate(episode):
                self.labels[x] += 1
                self.phi[x] += self.labels[x] ** -PHI_DECAY * (gamma ** (len(episode) - t) - self.phi[x])
