from math import inf

import numpy as np
import pytest

import martlet as ml
from martlet.model.precision import float64
from martlet.simulation.crossings import crossing

PATH = np.array([[-0.7, 0.0], [0.9, 0.0], [0.9, 1.3]])


@pytest.mark.parametrize(
    ("unsafe", "where"),
    [
        (ml.Box([0.1, -inf], [0.1, inf]), [0.1, 0]),
        (ml.Box([0.1, 0], [0.100001, 5]), [0.1, 0]),
        (ml.Box([0, 0.3], [inf, 0.3]), [0.9, 0.3]),
        (ml.Ball([0.1234, 0], 1e-4) | ml.Box([5, 5], [6, 6]), [0.1234, 0]),
        (ml.Sublevel(lambda x: x[0] ** 2 - 0.0007), [0.0226, 0]),
        (ml.Box([0.1, 0.1], [0.2, 5]), None),
        (ml.Box([0.1, -5], [0.2, -0.1]), None),
        (ml.Box([-5, 1], [5, 5]), None),  # the path ends in it, which is a plain failure
        (ml.Ball([0, 0.1], 0.09), None),
    ],
)
def test_crossing(unsafe, where):
    with float64():
        found = crossing(unsafe, [PATH, PATH[:1]])
    assert found is None if where is None else found == pytest.approx(where, abs=1e-4)
