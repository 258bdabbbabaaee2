"""How many starts of the RAPCPO problems are lost under any policy.

    python benchmarks/doomed.py

For each start, a random search looks for a sequence of actions that avoids failure for a few seconds. A start
for which it finds none counts as doomed. The search may miss a way out, and a start that it saves may still
be lost later or to other noise, so the figure is an estimate.
"""

import jax
import numpy as np

from martlet.model.precision import float64
from martlet.model.regions import gaps
from martlet.simulation.backends import open_plant
from martlet.simulation.episodes import RUNNING, Tally, judge
from martlet.verbs.loading import as_problem

STEPS = {"fixed-wing": 80, "point-goal": 40, "safety-hopper": 16, "safety-cheetah": 8}
STARTS, KNOTS, ROUNDS = 2000, 8, 12


def doomed(problem, steps, rng):
    plant, size = open_plant(problem), problem.system.action_size

    @plant.part
    def settle(tally, margin, x):
        margin = jax.numpy.where(
            tally.outcome == RUNNING, jax.numpy.minimum(margin, gaps(problem.unsafe, x)), margin
        )
        return judge(problem, tally, x, 1), margin

    def step(_, carry, drawn):
        x, tally, margin = carry
        x = plant.advance(x, *drawn, np.ones(plant.slots, bool))[0]
        return (x, *settle(tally, margin, x)), ()

    loop, zeros = plant.loop(step), np.zeros(plant.slots, int)

    def margins(starts, knots):
        """The least distance to failure, for each start and sequence."""
        x = plant.begin(np.arange(plant.slots), np.resize(starts, (plant.slots, starts.shape[-1])))
        u = knots.clip(-1, 1).repeat(steps // KNOTS, axis=1).swapaxes(0, 1)
        carry = x, Tally(zeros, zeros, zeros), np.full(plant.slots, np.inf)
        return np.nan_to_num(
            np.asarray(loop((), carry, (u, plant.noise(rng, *u.shape[:2])))[0][2]), nan=-np.inf
        )

    def saved(start):
        mean, spread = np.zeros((KNOTS, size)), np.ones((KNOTS, size))
        for _ in range(ROUNDS):
            knots = mean + spread * rng.standard_normal((plant.slots, KNOTS, size))
            found = margins(start, knots)
            if found.max() > 0:
                return True
            best = knots[np.argsort(-found)[:24]]
            mean, spread = best.mean(axis=0), best.std(axis=0) + 0.05
        return False

    starts = plant.starts(rng, STARTS)
    for _ in range(3):  # most starts need no search
        chunks = np.array_split(starts, -(-len(starts) // plant.slots))
        gentle = 0.3 * rng.standard_normal((plant.slots, 1, size)).repeat(KNOTS, axis=1)
        starts = np.concatenate([some[margins(some, gentle)[: len(some)] <= 0] for some in chunks])
        if not len(starts):
            break
    return sum(not saved(start) for start in starts)


def main():
    print("| Problem | Doomed starts | Ceiling |\n|---|---|---|")
    with float64():
        for name, steps in STEPS.items():
            lost = doomed(as_problem(name, None), steps, np.random.default_rng(0))
            print(f"| `{name}` | {lost} of {STARTS} | {1 - lost / STARTS:.3f} |", flush=True)


if __name__ == "__main__":
    main()
