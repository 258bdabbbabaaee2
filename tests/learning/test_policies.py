import jax.numpy as jnp
import numpy as np

import martlet as ml
from martlet.driver import complete
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.model.precision import float64

SQUARE = ml.Box([-1, -1], [1, 1])


def learner(problem):
    return ThroughDynamics(Scene(problem, problem.claim, seed=0))


def cart(metre):
    def step(x, u, w):
        return jnp.array([x[0] + 0.1 * x[1] * metre, x[1] + 0.1 * u[0]])

    system = ml.System(step, ml.Box([0, -3], [10 * metre, 3]), ml.Box([-1], [1]))
    start, goal = ml.Box([metre, 0], [2 * metre, 0]), ml.Box([7.5 * metre, -0.3], [8 * metre, 0.3])
    return ml.Problem(system, ml.ReachAvoid(initial=start, target=goal, probability=0.999))


def test_the_horizon_grows_to_fit_the_task_whatever_its_units():
    with float64():
        small, large = (complete(learner(cart(metre))) for metre in (1e-4, 1e5))
    for state in (small, large):
        assert state.best.missed == 0 and 45 < state.best.steps <= state.knobs.horizon
    assert abs(small.best.steps - large.best.steps) <= 3


def test_the_teacher_finds_the_way_out_of_a_trap():
    system = ml.System(lambda x, u, w: x + 0.06 * u, SQUARE, SQUARE)
    trap = (
        ml.Box([0.2, -0.4], [0.4, 0.4]) | ml.Box([-0.4, -0.6], [0.4, -0.4]) | ml.Box([-0.4, 0.4], [0.4, 0.6])
    )
    spec = ml.ReachAvoid(
        initial=ml.Ball([0, 0], 0.05), target=ml.Ball([0.75, 0], 0.12), unsafe=trap, probability=0.9
    )
    with float64():
        taught = learner(ml.Problem(system, spec))
        state = taught.init(attempt=1)
        while not taught.done(state):
            state = taught.step(state)
        paths = state.best.paths
    assert state.best.missed == 0
    assert all(np.min(path[:, 0]) < -0.4 for path in paths)  # away from the target first
