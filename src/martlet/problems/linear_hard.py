"""The harder layout of the linear system of Badings, Koops, Junges and Jansen (CAV 2025)."""

import martlet as ml
from martlet.problems._parts import cube, linear_system, mirrored

problem = ml.Problem(
    linear_system(1.5, saturate=False),
    ml.ReachAvoid(
        initial=mirrored([1.3, -0.1], [1.4, 0.1]),
        target=cube(0.2),
        unsafe=mirrored([0.7, -0.2], [0.9, 0.2]),
        probability=0.999999,
    ),
)
