"""The parts of the table search, against brute force."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from martlet.certifying.cells import Tree, join
from martlet.certifying.tables import iteration
from martlet.certifying.tables.chain import Chain


@pytest.mark.parametrize("size", [1, 2, 3])
def test_touching_finds_every_closed_cell_that_a_box_meets_also_after_more_cuts(size):
    rng = np.random.default_rng(size)
    tree, cells = Tree.planted(np.zeros((1, size)), np.ones((1, size)))
    lo = rng.integers(17, size=(60, size)) / 16
    hi, links = np.minimum(lo + rng.integers(4, size=lo.shape) / 16, 1), None
    for count in range(10, 70, 10):
        chosen = rng.random(len(cells.number)) < 0.8
        tree, halves = tree.cut(cells.at(chosen), rng.integers(size, size=chosen.sum()))
        cells, links = join(cells.at(~chosen), halves), tree.touching(lo[:count], hi[:count], links)
        meets = ((lo[:count, None] <= cells.hi) & (hi[:count, None] >= cells.lo)).all(axis=2)
        assert np.array_equal(links.toarray()[:, cells.number], meets) and links.nnz == meets.sum()
        assert sorted(cells.number) == tree.leaves.tolist()


def chain(risk, *moves):
    """Each move is its cell, its mass and the cells that it touches. The mass left over arrives."""
    owners, masses, touched = map(list, zip(*moves, strict=True))
    size, risk = len(risk), np.array(risk, float)
    links = csr_array(np.array([np.isin(range(size), cells) for cells in touched], np.float32))
    edges = csr_array(np.eye(size)[:, owners] @ links)
    arrives = np.bincount(owners, masses, size) + risk < 1
    return Chain(
        np.arange(size), np.ones(size, bool), risk, arrives, np.array(owners), np.array(masses), links, edges
    )


def test_chances_tell_traps_from_risks_and_from_certain_arrival():
    found = chain(
        [0, 0, 0.1, 0, 0],
        (0, 1.0, [0, 1]),  # the adversary may stay for ever
        (1, 0.5, [1]),  # arrives in the end
        (2, 0.5, [1, 2]),
        (3, 0.25, [0, 1]),
        (4, 1.0, [1, 2, 3]),
    )
    values = iteration.chances(found, np.ones(5), 10).values
    assert values == pytest.approx([1, 0, 0.2, 0.25, 0.25], abs=1e-4) and values[1] == 0


def test_settled_values_bound_the_worst_expected_steps():
    solved = iteration.settle(
        chain([0, 0], (0, 0.9, [0, 1]), (1, 0.5, [1])), np.zeros(2), 5, 1.0, counting=True
    )
    assert (solved.values / solved.stage >= [10 - 1e-9, 2]).all() and solved.values[0] / solved.stage < 11


def test_a_trap_never_settles():
    assert iteration.settle(chain([0], (0, 1.0, [0])), np.zeros(1), 5, 1.0, counting=True).stage is None
