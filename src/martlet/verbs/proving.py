"""`solve` for a System: search for a policy and its proof."""

from __future__ import annotations

import dataclasses

from martlet.certifying.search import Search, Searching
from martlet.driver import Driver, Status, complete
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.kernel.proof import Finding
from martlet.learning.scene import Scene
from martlet.model.problem import Problem
from martlet.simulation.census import MAX_STEPS, Census
from martlet.simulation.confidence import lower_bound
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, obstacles, preflight, sentences
from martlet.verbs.folder import CHECKPOINT, CURVE, PROOF, RunFolder
from martlet.verbs.reinforcing import Course, curve
from martlet.verbs.result import Result

MEASURABLE = 0.999  # the highest probability that reinforcement learning aims for. The prover does the rest


def run(
    problem: Problem, course: Course | None, certificate: str, seed: int, driver: Driver, folder: RunFolder
) -> tuple[Result, dict[str, bytes]]:
    driver.report(Status("tracing the equations"))
    claim = problem.claim()
    scene = Scene(problem, claim, seed)
    preflight.check_cost(problem)
    preflight.check_solvable(scene, claim)
    given, steps, files = None, None, {}
    if course:
        with course.trainer(min(problem.probability, MEASURABLE)) as trainer:
            training, choosing = course.learn(trainer)
        given, steps, files = choosing.best.policy, trainer.steps(training), {CURVE: curve(training)}
    search = Search(scene, claim, certificate, given)
    state = driver.run(
        search, lambda state: folder.write({CHECKPOINT: onnx_writer.dumps(search.policy(state))})
    )
    result = _conclude(driver, search, state, minimised=course is not None)
    if result.verdict == "proved" and state.proof is not None:
        files[PROOF] = archive.dumps(state.proof)
    return dataclasses.replace(result, training_steps=steps), files


def _conclude(driver: Driver, search: Search, state: Searching, minimised: bool) -> Result:
    scene, policy, finding = search.scene, search.policy(state), state.finding
    problem, proved = scene.problem, finding.verdict == "proved"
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
        stopped = driver.stopped or "No certificate was found for this policy"
        reason = f"{stopped}. {obstacles.obstacle(state, search)}"
        finding = dataclasses.replace(finding, reason=reason)
    notes = evidence.notes(problem, count)
    if problem.cost is not None:
        lacks = "not bounded" if minimised else "neither minimised nor bounded"
        notes += (f"The cost is measured in the rollouts; it is {lacks}.",)
    return Result(
        **dataclasses.asdict(finding),
        claim=sentences.proved(search.claim, finding),
        policy=policy,
        policy_sha256=onnx_writer.sha256(policy),
        estimate=evidence.estimate(problem, count),
        notes=notes,
        seconds=driver.seconds,
    )
