"""Hold what a proof says, of the initial states and of any state, against the references."""

from functools import partial

import numpy as np

from martlet.kernel.inequality import STEPS
from martlet.verbs.statewise import Bounds

from . import chains, episodes
from .significance import examine

STARTS, OTHERS, CANDIDATES = 8, 16, 128
EXTREME_EPISODES = 12
TOLERANCE = 1e-7  # relative, for exact answers that are computed in floating point


def _promises(case, proof, finding, points):
    """By point, the least of all that is said about it."""
    statewise, initial = Bounds(proof), case.initial.holds(points[: case.n])
    said = {"failure": (statewise.failure, finding.failure_bound)}
    if statewise.kind == STEPS:
        said["steps"] = statewise.steps, finding.expected_steps
    if proof.cost is not None:
        said["cost"] = statewise.cost, finding.expected_cost
    if finding.verdict == "proved":
        said["failure"] = statewise.failure, min(finding.failure_bound, 1 - proof.claim.probability)
    sizes = {case.n, len(points)}  # with and without the parameters
    return {
        name: np.min(
            [np.where(initial, overall, np.inf), *(statewise.at(upper, points[:n].T) for n in sizes)], axis=0
        )
        for name, (upper, overall) in said.items()
    }


def _exceeded(ledger, check, truth, bounds, points):
    for name in truth.keys() & bounds.keys():
        over = truth[name] * (1 - TOLERANCE) > bounds[name]
        i = over.argmax()
        words = f"{name} is {truth[name][i]:.9g} from {points[:, i].tolist()}, above {bounds[name][i]:.9g}"
        ledger.note(check, over[i] and words, len(over))


@np.errstate(all="ignore")
def judge(case, proof, finding, rng, ledger):
    """Gives what the references make of the worst start."""
    starts = episodes.starts(case, rng, 24)
    points, count = np.hstack([starts, episodes.anywhere(case, rng, CANDIDATES)]), starts.shape[1]
    bounds = _promises(case, proof, finding, points)
    if case.quantised or not case.laws:
        truth = chains.answers(case, points) if case.quantised else episodes.simulate(case, rng, points)
        _exceeded(ledger, "exact answers", truth, bounds, points)
        return {name: float(values[:count].max()) for name, values in truth.items() if name in bounds}

    # A bound of 0 holds for all noise that can occur, so the noise may be as bad as it likes.
    sure = np.flatnonzero(bounds["failure"] == 0).repeat(EXTREME_EPISODES)
    if len(sure):
        zeros = {name: np.where(bound[sure] == 0, 0.0, np.inf) for name, bound in bounds.items()}
        truth = episodes.simulate(case, rng, points[:, sure], extreme=True)
        _exceeded(ledger, "extreme noise", truth, zeros, points[:, sure])

    # The starts with the highest bounds and those on the sides, and other states of which something is said.
    highest = np.lexsort([bound[:count] for bound in reversed(bounds.values())])[-STARTS // 2 :]
    chosen = np.union1d(highest, np.linspace(0, count - 1, STARTS // 2).astype(int))
    telling = [(bound > 0) & (bound < (1 if name == "failure" else np.inf)) for name, bound in bounds.items()]
    others = rng.permutation(count + np.flatnonzero(np.any(telling, axis=0)[count:]))[:OTHERS]
    at = np.append(chosen, others)
    bounds = {name: bound[at] for name, bound in bounds.items()}
    return examine(
        partial(episodes.simulate, case, rng), points[:, at], bounds, ledger, "simulation", len(chosen)
    )
