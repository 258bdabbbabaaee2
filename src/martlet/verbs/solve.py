"""`solve`: learn a policy and certify it."""

from __future__ import annotations

import dataclasses

from martlet.certifying.search import CERTIFICATES, Search, Searching
from martlet.driver import Driver, Progress, Status, complete
from martlet.errors import require
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.kernel.proof import Finding
from martlet.learning.scene import Scene
from martlet.model.precision import float64
from martlet.model.problem import Problem
from martlet.simulation.census import MAX_STEPS, Census
from martlet.simulation.confidence import lower_bound
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, obstacles, preflight, sentences
from martlet.verbs.folder import POLICY, PROOF, RunFolder
from martlet.verbs.loading import PathLike, as_count, as_problem
from martlet.verbs.result import Result

METHODS = ("dynamics",)


def solve(
    problem: Problem | PathLike,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    probability: float | None = None,
    timeout: float = 600,
    method: str = "dynamics",
    certificate: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Learn a policy for `problem` and prove that it meets the specification.

    `out` is a folder for result.json, policy.onnx and proof.martlet; it may hold an earlier run only with
    `overwrite`. At `timeout` seconds, or at Ctrl-C, the verdict is `unknown`, with the best policy so far.
    """
    driver, seed = Driver(timeout, progress), as_count("seed", seed, 0)
    for name, value, known in (("method", method, METHODS), ("certificate", certificate, CERTIFICATES)):
        require(value in known, f"`{name}` must be one of {', '.join(known)}, but got {value!r}.")
    problem = as_problem(problem, probability)
    with driver:
        driver.report(Status("tracing the equations"))
        claim = problem.claim()
        with float64():
            scene = Scene(problem, claim, seed)
            preflight.check_cost(problem)
            preflight.check_solvable(scene, claim)
            with RunFolder(out, overwrite) as folder:
                search = Search(scene, claim, certificate)
                state = driver.run(
                    search, lambda state: folder.checkpoint(onnx_writer.dumps(search.policy(state)))
                )
                result = _conclude(driver, search, state)
                files = {POLICY: onnx_writer.dumps(result.policy)}
                if result.verdict == "proved" and state.proof is not None:
                    files[PROOF] = archive.dumps(state.proof)
                result = dataclasses.replace(result, out=folder.path, seconds=driver.seconds)
                folder.finish(result.to_json(), files)
    return result


def _conclude(driver: Driver, search: Search, state: Searching) -> Result:
    scene, policy, finding = search.scene, search.policy(state), state.finding
    problem, proved = scene.problem, search.done(state)
    driver.report(Status("simulating", best_bound=finding.failure_bound))
    limit, episodes = max(MAX_STEPS, int(5 * state.best.steps)), evidence.EPISODES if proved else SLOTS
    count = complete(
        Census(Rollouts(problem, policy.graph), policy, scene.initial.uniform, episodes, limit, (scene.seed,))
    )
    if (
        finding.failure_bound is not None
        and lower_bound(count.failures, count.episodes, 1e-9) > finding.failure_bound
    ):
        finding = Finding(reason=obstacles.contradiction(count))
    elif not proved:
        reason = f"{driver.stopped}. {obstacles.obstacle(state, search)}"
        finding = dataclasses.replace(finding, reason=reason)
    notes = evidence.notes(problem, count)
    if problem.cost is not None:
        notes += ("The cost is measured in the rollouts; it is neither minimised nor bounded.",)
    return Result(
        **dataclasses.asdict(finding),
        claim=sentences.proved(search.claim, finding),
        policy=policy,
        policy_sha256=onnx_writer.sha256(policy),
        estimate=evidence.estimate(problem, count),
        notes=notes,
        seconds=driver.seconds,
    )
