"""The linear system of Badings, Koops, Junges and Jansen (CAV 2025)."""

import martlet as ml
from martlet.problems._parts import cube, linear_system, mirrored

problem = ml.Problem(
    linear_system(1.5, saturate=False),
    ml.ReachAvoid(
        initial=mirrored([0.2, -0.1], [0.25, 0.1]),
        target=cube(0.2),
        unsafe=mirrored([1.4, 0], [1.5, 1.5]),
        probability=0.999999,
    ),
)
