"""`solve`: learn a policy and certify it."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import TYPE_CHECKING

from martlet.certifying.rsm import settings as rsm
from martlet.driver import Driver, Progress
from martlet.errors import require
from martlet.learning.reinforcement import methods
from martlet.model.problem import Problem
from martlet.model.simulator import Simulator
from martlet.model.specifications import ReachAvoid, Stability
from martlet.verbs import proving, ranking, validating
from martlet.verbs.folder import RunFolder
from martlet.verbs.loading import MAX, PathLike, as_certificate, as_count, as_problem, time_limit
from martlet.verbs.reinforcing import Course
from martlet.verbs.result import Result
from martlet.verbs.running import Outcome, Run

if TYPE_CHECKING:
    from martlet.learning.reinforcement.method import Method

DYNAMICS = "dynamics"


def solve(
    problem: Problem | PathLike,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    probability: float | str | None = None,
    timeout: float | None = None,
    method: str | None = None,
    certificate: str = "auto",
    steps: int | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Learn a policy for `problem`. Prove it if there are equations, and else test it on fresh episodes.

    `out` is a folder for result.json, policy.onnx and proof.martlet; it may hold an earlier run only with
    `overwrite`, or with `resume` to go on with it.
    At `timeout` seconds, or at Ctrl-C, the verdict is `unknown`, with the best policy so far.
    With a cost, it is the cheapest that can be proved; with `probability="max"`, the safest.
    `steps` fixes how long reinforcement learning trains.
    """
    driver, seed = Driver(timeout, progress), as_count("seed", seed, 0)
    steps = None if steps is None else as_count("steps", steps, 1)
    certificate = as_certificate(certificate)
    source, problem = problem, as_problem(problem, probability, provable=True)
    driver.timeout, simulated = timeout or time_limit(problem), isinstance(problem.system, Simulator)
    require(
        certificate == "auto" or not simulated,
        "A Simulator is tested, never proved, so it has no certificate. Drop `--certificate`.",
    )
    if method is None:
        method = "rapcpo" if simulated else DYNAMICS
    paper = _paper(problem, method, steps)
    reinforcement = None if paper else _reinforcement(problem, method, steps)

    def work(folder: RunFolder) -> Outcome:
        course = Course(problem, reinforcement, steps, seed, driver, folder) if reinforcement else None
        if simulated and course:
            result, files = validating.run(course)
        else:
            learn: proving.Learn | None = course.for_prover if course else None
            if paper:
                learn = partial(ranking.learn, paper, driver, folder)
            result, files = proving.run(
                problem, learn, certificate, seed, driver, folder, bool(course), safest
            )
        return dataclasses.replace(result, method=method), files

    safest = probability == MAX and problem.probability < 1
    asked = MAX if safest else problem.probability
    options = {"probability": asked, "method": method, "certificate": certificate, "steps": steps}
    return Run("solve", source, problem, seed, options, out, overwrite, resume).conduct(driver, work)


def _paper(problem: Problem, name: str, steps: int | None) -> rsm.Settings | None:
    """The settings, if the method is rsm. Refuses a problem that it does not suit."""
    if not isinstance(name, str) or name.partition(":")[0] != rsm.RSM:
        return None
    require(
        not isinstance(problem.system, Simulator),
        "The method rsm needs equations. For a Simulator, use rapcpo.",
    )
    require(isinstance(problem.spec, Stability), "The method rsm is for Stability. Otherwise, use dynamics.")
    require(
        steps is None, "The method rsm counts PPO iterations. Drop `steps`, and write such as rsm:ppo=30."
    )
    return rsm.parse(name)


def _reinforcement(problem: Problem, name: str, steps: int | None) -> Method | None:
    """The method, unless it learns through the dynamics. Refuses one that does not suit the problem."""
    simulated, known = isinstance(problem.system, Simulator), (DYNAMICS, rsm.RSM, *methods.METHODS)
    require(
        isinstance(name, str) and (name == DYNAMICS or name.partition(":")[0] in methods.METHODS),
        f"`method` must be one of {', '.join(known)}, but got {name!r}.",
    )
    if name == DYNAMICS:
        require(not simulated, "The method dynamics needs equations. For a Simulator, use rapcpo.")
        require(steps is None, "`steps` is for reinforcement learning. Drop it, or pass `--method rapcpo`.")
        return None
    method = methods.parse(name)
    require(
        isinstance(problem.spec, ReachAvoid) or simulated,
        f"With equations, the method {name} is for ReachAvoid. Use dynamics, or for Stability rsm.",
    )
    require(
        simulated or method.purse is None,
        f"The policies of {name} plan a budget, and the prover does not take those. Use rapcpo, or test "
        "them on ml.Simulator.from_system(system, initial).",
    )
    return method
