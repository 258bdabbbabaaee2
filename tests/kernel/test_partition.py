"""The cells of a partition tile its roots, whatever the cuts."""

from fractions import Fraction
from math import prod

import numpy as np
import pytest

from martlet.errors import InputError
from martlet.kernel.partition import Partition

LO, HI = np.array([[0.0, 0.0], [2.0, -1.0]]), np.array([[1.0, 1.0], [3.0, 0.1]])


def partition(*cuts):
    parent, axis, at = np.array(cuts, dtype=float).reshape(-1, 3).T
    return Partition(parent.astype(np.int64), axis.astype(np.int64), at)


def volume(lo, hi):
    sides = np.vectorize(Fraction)(hi) - np.vectorize(Fraction)(lo)
    return sum(map(prod, sides))


def test_without_cuts_the_cells_are_the_roots():
    np.testing.assert_array_equal(partition().cells(LO, HI), (LO, HI))


def test_cells_come_in_the_order_of_their_numbers():
    lo, hi = partition((0, 0, 0.25), (2, 1, 0.5)).cells(LO, HI)
    assert lo.tolist() == [[2, -1], [0.25, 0], [0, 0], [0, 0.5]]
    assert hi.tolist() == [[3, 0.1], [1, 1], [0.25, 0.5], [0.25, 1]]


@pytest.mark.parametrize("seed", range(4))
def test_random_cuts_tile_the_roots(seed):
    rng, cuts = np.random.default_rng(seed), []
    cells = dict(enumerate(zip(LO, HI, strict=True)))
    for k in range(150):
        parent, axis = int(rng.choice(list(cells))), int(rng.integers(2))
        lo, hi = cells.pop(parent)
        at = rng.choice([lo[axis], hi[axis], rng.uniform(lo[axis], hi[axis])], p=[0.02, 0.02, 0.96])
        along = np.arange(2) == axis
        cells[2 + 2 * k], cells[3 + 2 * k] = (lo, np.where(along, at, hi)), (np.where(along, at, lo), hi)
        cuts.append((parent, axis, at))
    lo, hi = partition(*cuts).cells(LO, HI)
    np.testing.assert_array_equal(np.stack([lo, hi], axis=1), list(cells.values()))
    assert volume(lo, hi) == volume(LO, HI)
    points = rng.uniform(LO, HI, (200, 2, 2)).reshape(-1, 1, 2)
    assert (((lo <= points) & (points <= hi)).all(axis=2).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ([(2, 0, 0.5)], "later cell"),
        ([(-1, 0, 2.5)], "later cell"),
        ([(0, 2, 0.5)], "no such axis"),
        ([(0, -1, 0.5)], "no such axis"),
        ([(0, 0, 0.5), (0, 1, 0.5)], "cut twice"),
        ([(0, 0, 1.5)], "outside its cell"),
        ([(0, 0, np.nan)], "outside its cell"),
        ([(0, 0, 0.5), (2, 0, 0.75)], "outside its cell"),
    ],
)
def test_bad_cuts_are_refused(cuts, message):
    with pytest.raises(InputError, match=message):
        partition(*cuts).cells(LO, HI)


@pytest.mark.parametrize("at", [np.zeros(2), np.zeros((1, 1)), np.zeros(1, np.float32)])
def test_arrays_of_the_wrong_kind_are_refused(at):
    with pytest.raises(InputError, match="wrong shapes or types"):
        Partition(np.zeros(1, np.int64), np.zeros(1, np.int64), at)
