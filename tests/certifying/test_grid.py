import numpy as np
import pytest

from martlet.certifying.grid import Grid


def random_grid(seed):
    rng = np.random.default_rng(seed)
    return Grid(tuple(np.sort(rng.normal(size=rng.integers(2, 9))) for _ in range(1 + seed % 3))), rng


@pytest.mark.parametrize("seed", range(12))
def test_a_box_touches_exactly_the_closed_cells_that_it_meets(seed):
    grid, rng = random_grid(seed)
    cell_lo, cell_hi = grid.boxes(np.arange(grid.size))
    # Corners on the edges, where closedness matters, and between them.
    sides = [rng.choice([*edges, *(edges[1:] + edges[:-1]) / 2], (2, 20)) for edges in grid.edges]
    lo, hi = np.sort(np.stack(sides, axis=-1), axis=0)
    expected = [
        np.flatnonzero(((cell_lo <= b) & (a <= cell_hi)).all(axis=1)) for a, b in zip(lo, hi, strict=True)
    ]
    assert grid.members(*grid.touched(lo, hi)).tolist() == np.concatenate(expected).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_the_partition_has_the_chosen_cells_in_the_places_given(seed):
    grid, rng = random_grid(seed)
    chosen = rng.permutation(grid.size)[: grid.size // 3 + 1]
    partition, places = grid.partition(chosen)
    whole = (np.array([[edges[end] for edges in grid.edges]]) for end in (0, -1))
    lo, hi = partition.cells(*whole)
    assert np.array_equal([lo[places], hi[places]], grid.boxes(chosen))
