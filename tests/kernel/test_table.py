"""A table's lookup, against a comparison with every cell."""

import itertools

import numpy as np
import pytest
from proofs import cuts, table

from martlet.errors import InputError
from martlet.kernel import certificates, forms
from martlet.kernel.certificates import Table
from martlet.kernel.partition import Partition
from martlet.kernel.regions import Box

SIDE = 8  # cuts and queries lie on whole numbers, so that they often share faces


def random_table(rng, size, flat_cells):
    cells, made = {0: (np.zeros(size), np.full(size, float(SIDE)))}, []
    for _ in range(60):
        parent, axis = int(rng.choice(list(cells))), int(rng.integers(size))
        lo, hi = cells[parent]
        places = np.arange(max(lo[axis] + (not flat_cells), 1), min(hi[axis] + flat_cells, SIDE))
        if len(places):
            at, along = rng.choice(places), np.arange(size) == axis
            made.append((parent, axis, at))
            del cells[parent]
            cells[2 * len(made) - 1] = lo, np.where(along, at, hi)
            cells[2 * len(made)] = np.where(along, at, lo), hi
    values = rng.integers(-3, 4, len(cells)).astype(float)
    lookup = Table(Box([0] * size, [SIDE] * size), Partition(*map(np.array, zip(*made, strict=True))), values)
    return lookup, *map(np.array, zip(*cells.values(), strict=True))


def look_up(lookup, lo, hi):
    lo, hi = (np.array(side, float).T[:, None] for side in (lo, hi))
    with np.errstate(all="ignore"):
        found = lookup(forms.interval(lo, hi, 1))
    return found.lo[0, 0], found.hi[0, 0]


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("flat_cells", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_lookup_encloses_the_value_at_every_point(size, flat_cells, seed):
    rng = np.random.default_rng(seed)
    lookup, cell_lo, cell_hi = random_table(rng, size, flat_cells)
    points = np.array(list(itertools.product(np.arange(2 * SIDE + 1) / 2, repeat=size)))
    holds = ((cell_lo <= points[:, None]) & (points[:, None] <= cell_hi)).all(axis=2)
    at_points = np.where(holds, lookup.values, -np.inf).max(axis=1)

    places = [-np.inf, *np.arange(-2, 2 * SIDE + 3) / 2, np.inf]
    lo, hi = np.sort(rng.choice(places, (2, 300, size)), axis=0)
    hi = np.where(rng.random(lo.shape) < 0.3, lo, hi)
    inside = ((lo.clip(0, SIDE)[:, None] <= points) & (points <= hi.clip(0, SIDE)[:, None])).all(axis=2)
    lower, upper = look_up(lookup, lo, hi)
    np.testing.assert_array_equal(upper, np.where(inside, at_points, -np.inf).max(axis=1))
    assert (lower <= np.where(inside, at_points, np.inf).min(axis=1)).all()
    assert np.isfinite(lower).all()


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_cell_s_lower_bound_is_its_own_value(size):
    lookup, lo, hi = random_table(np.random.default_rng(0), size, flat_cells=False)
    np.testing.assert_array_equal(look_up(lookup, lo, hi)[0], lookup.values)


def test_batches_give_the_same_answer(monkeypatch):
    rng = np.random.default_rng(0)
    lookup, _, _ = random_table(rng, 2, flat_cells=True)
    lo, hi = np.sort(rng.uniform(0, SIDE, (2, 100, 2)), axis=0)
    at_once = look_up(lookup, lo, hi)
    monkeypatch.setattr(certificates, "QUERIES", 7)
    np.testing.assert_array_equal(look_up(lookup, lo, hi), at_once)


def test_an_undefined_coordinate_gives_an_undefined_value():
    lookup = Table(Box([0, 0], [8, 8]), cuts([4]), np.array([1.0, 2.0]))
    states = [[1, np.nan], [np.nan, 1], [5, 1]]
    np.testing.assert_array_equal(look_up(lookup, states, states), [[np.nan, np.nan, 2]] * 2)


def test_pieces_and_cells_keep_their_places():
    x = np.array([[[1.0, 3, 5], [7, 5, 1]]])
    found = table([2, 4, 6], [10, 20, 30, 40])(forms.interval(x, x, 1))
    assert found.lo.tolist() == found.hi.tolist() == [[[10, 20, 30], [40, 30, 10]]]


@pytest.mark.parametrize("values", [[1], [1, 2, 3], [[1, 2]], [1, np.nan], [1, -np.inf]])
def test_every_cell_needs_one_finite_value(values):
    with pytest.raises(InputError, match="a table"):
        table([4], values).fits(1)
