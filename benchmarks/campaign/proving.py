"""Martlet's side: trace a case, drive one prover on a small budget, and check what it finds from a file."""

import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from martlet.certifying.tables import division
from martlet.certifying.tables.prover import TableProver
from martlet.certifying.tabulating import gridding
from martlet.certifying.tabulating import prover as tabulating
from martlet.kernel import archive
from martlet.kernel.inequality import PROBABILITY
from martlet.kernel.proof import verify
from martlet.learning.trials import Trial

from . import episodes

BUDGET = 8_000  # of a prover's work
GRIDS = {1: 2**7, 2: 2**10, 3: 2**12}  # the first grid, by the number of states
SIDE, FIRST_CELLS = 512, 128  # of the finest grid, and of the first tree for each state
PILOTS, PATHS = 400, 24


@contextmanager
def warm_caches():
    """The tracer clears JAX's caches in case they hold float32 constants. Here all is float64."""
    with jax.enable_x64(True), mock.patch.object(jax, "clear_caches", lambda: None):
        yield


@contextmanager
def small_tables(case, grid):
    """The provers' own sizes are for seconds of work, and they take a tree only where a grid will not do."""
    with (
        mock.patch.multiple(tabulating, SIZES=GRIDS, STEP=BUDGET / 4, suits_grid=lambda claim: grid),
        mock.patch.object(gridding, "SIDE", SIDE),
        mock.patch.object(division, "FIRST_CELLS", FIRST_CELLS * case.n),
    ):
        yield


def pilot(case, rng):
    """The rollouts that a prover expects, and the risk from the worst start."""
    starts, path = episodes.starts(case, rng, 4), []
    points = np.tile(starts, PILOTS // starts.shape[1])
    found = episodes.simulate(case, rng, points, path=path)
    paths = tuple(np.vstack([x[:, live == i].T for live, x in path]) for i in range(PATHS))
    risk = found["failure"].reshape(-1, starts.shape[1]).mean(axis=0).max()
    steps = float(np.quantile(found["steps"], 0.9)) + 1
    return Trial((), float(risk), steps=steps, paths=paths, cost=float(found["cost"].mean()))


def probability(case, trial, rng):
    """A claim near the truth, which may be on either side of it."""
    if case.kind == "Stability":
        return 1.0
    if case.calm and not trial.failed and "Gaussian" not in case.laws and rng.random() < 0.6:
        return 1.0
    if case.roomy:
        return 0.5
    return 1 - min(trial.failed * rng.uniform(0.9, 2.5) + 10 ** rng.uniform(-2.5, -1), 0.97)


def by_table(claim, terrain):
    prover, proof = TableProver(claim), None
    state = prover.init(terrain, BUDGET)
    while not state.finished:
        state = prover.step(state)
        state, proof = replace(state, budget=min(state.budget, BUDGET)), state.proof or proof
    return proof


def _tabulate(tabulator, state):
    while not state.finished and state.work < 1.5 * BUDGET:
        state = tabulator.step(state)
    return tabulator.proof(state)


def by_tabulation(claim, terrain, trial):
    tabulator = tabulating.Tabulator(claim, PROBABILITY, thorough=True)
    return _tabulate(tabulator, tabulator.begin(terrain, trial.failed, 2 * BUDGET))


def with_cost(proof, trial):
    costing = tabulating.Costing(proof, trial._replace(cost=0.0))  # so that it does not stop near the mean
    return _tabulate(costing, replace(costing.init(), budget=BUDGET)) or proof


def checked(proof):
    """The proof as it comes back from a file, and the kernel's finding on that."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "proof.martlet").write_bytes(archive.dumps(proof))
        proof = archive.read(path)
    return proof, verify(proof)
