"""The least mean cost on `swing-up` at its probability, by dynamic programming on a grid.

    python benchmarks/swing_up_optimum.py

A policy in Martlet sees the state and no clock. So there are two optima: that of a controller that also knows
how many steps are left, and that of a controller without a clock, which pays a price for each step.
Each price is the cheapest at which enough episodes arrive, on the problem's own equations.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from martlet.problems import swing_up

HORIZON, PROBABILITY = swing_up.problem.horizon, swing_up.problem.probability
SIZES = np.concatenate([[0.1001], np.geomspace(0.12, 1, 9)])
ACTIONS = np.concatenate([[0], SIZES, -SIZES])
PAID = np.array([float(swing_up.problem.cost(None, np.array([u]))) for u in ACTIONS], np.float32)[:, None]
STEP = jax.jit(jax.vmap(lambda x, u: swing_up.step(x, u[None], None)))


class Grid:
    """Nodes in angle and in rate, with bilinear interpolation between them."""

    def __init__(self, size):
        self.size = size
        angle, rate = np.meshgrid(np.linspace(-np.pi, np.pi, size), np.linspace(-8, 8, size), indexing="ij")
        self.nodes = np.stack([angle.ravel(), rate.ravel(), 0 * rate.ravel()], axis=1)
        self.moves = self.successors(self.nodes)[0]

    def successors(self, x):
        """A matrix from values on the nodes to values after each action from each state, and those states."""
        after = np.asarray(STEP(np.tile(x, (len(ACTIONS), 1)), ACTIONS.repeat(len(x))))
        place = ((after[:, :2] / [np.pi, 8] + 1) / 2 * (self.size - 1)).clip(0, self.size - 1.001)
        (i, j), (a, b) = place.astype(np.int32).T, (place % 1).T
        nodes = (i * self.size + j)[:, None] + np.array([0, 1, self.size, self.size + 1], np.int32)
        shares = np.stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b], axis=1) * (after[:, 2:] >= 0)
        rows = np.arange(0, nodes.size + 1, 4, dtype=np.int32)
        matrix = csr_array(
            (shares.ravel().astype(np.float32), nodes.ravel(), rows), (len(after), self.size**2)
        )
        return matrix, after.reshape(len(ACTIONS), len(x), -1)

    def values(self, step_price, miss_price, sweeps):
        """The cost to go with 0, 1, 2, ... steps left."""
        found = [np.full(self.size**2, miss_price, np.float32)]
        for _ in range(sweeps):
            later = (self.moves @ found[-1]).reshape(len(ACTIONS), -1)
            found.append((later + PAID).min(axis=0) + np.asarray(step_price, np.float32))
        return found

    def run(self, starts, values):
        """The share that arrives, and the mean cost. `values[k]` guides the step that leaves k more."""
        x, cost = starts.copy(), np.zeros(len(starts))
        for left in reversed(range(HORIZON)):
            running, (matrix, after) = x[:, 2] >= 0, self.successors(x)
            choice = ((matrix @ values[left]).reshape(len(ACTIONS), -1) + PAID).argmin(axis=0)
            x[running] = after[choice, np.arange(len(x))][running]
            cost += running * PAID[choice, 0]
        return (x[:, 2] < 0).mean(), cost.mean()


def energy(x):
    return x[:, 1] ** 2 / 2 + 15 * np.cos(x[:, 0])


def cheapest(attempt, low, high, halvings):
    best = None
    for _ in range(halvings):
        price = (low * high) ** 0.5
        success, cost = attempt(price)
        low, high = (low, price) if success >= PROBABILITY else (price, high)
        if success >= PROBABILITY and (best is None or cost < best[2]):
            best = price, success, cost
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=401, help="on each axis")
    parser.add_argument("--episodes", type=int, default=2000)
    given = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    grid = Grid(given.nodes)
    starts = np.array(
        jax.vmap(swing_up.reset)(jnp.array(jax.random.split(jax.random.key(0), given.episodes)))
    )

    # Only the lowest starts are short of time, and the more starts pass through a state, the less they count.
    share = np.searchsorted(np.sort(energy(starts)), energy(grid.nodes)).clip(len(starts) / 20) / len(starts)

    def clocked(price):
        return grid.run(starts, grid.values(0, price, HORIZON))

    def unclocked(price):
        return grid.run(starts, grid.values(price / share, 0, 700)[-1:] * HORIZON)

    print("| Controller | Price | Success | Mean cost |\n|---|---|---|---|")
    for name, attempt, *search in (
        ("No clock", unclocked, 0.03, 0.5, 6),
        ("With a clock", clocked, 40, 400, 4),
    ):
        price, success, cost = cheapest(attempt, *search)
        print(f"| {name} | {price:.3g} | {success:.4f} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
