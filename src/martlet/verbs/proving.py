"""`solve` for a System: search for a policy and its proof."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from martlet.certifying.search import Search, Searching
from martlet.driver import Driver, Status, complete
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.kernel.claim import Claim
from martlet.kernel.proof import Finding
from martlet.learning.given import Supplied
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.model.policy import Policy
from martlet.model.problem import Problem
from martlet.simulation.census import MAX_STEPS, Census
from martlet.simulation.confidence import lower_bound
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, obstacles, preflight, sentences
from martlet.verbs.folder import CHECKPOINT, PROOF, RunFolder
from martlet.verbs.result import Result


@dataclass(frozen=True)
class Given:
    """A policy to prove, with what its making adds to the result and to the run's folder."""

    policy: Policy
    fields: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    reason: str | None = None  # why no proof should be tried


Learn = Callable[[Scene, Claim], Given]


def run(
    problem: Problem,
    learn: Learn | None,
    certificate: str,
    seed: int,
    driver: Driver,
    folder: RunFolder,
    repair: bool = False,
) -> tuple[Result, dict[str, bytes]]:
    """Without `learn`, the search learns its own policies. Only `repair` lets it change a given one."""
    driver.report(Status("tracing the equations"))
    claim = problem.claim()
    scene = Scene(problem, claim, seed)
    preflight.check_cost(problem)
    preflight.check_solvable(scene, claim)
    given = learn and learn(scene, claim)
    learner = Supplied(scene, given.policy, repair) if given else ThroughDynamics(scene)
    search = Search(learner, claim, certificate)

    def checkpoint(state: Searching) -> None:
        folder.write({CHECKPOINT: onnx_writer.dumps(search.policy(state))})

    state = search.init() if given and given.reason else driver.run(search, checkpoint)
    result = _conclude(driver, search, state, minimised=repair)
    files = {PROOF: archive.dumps(result.proof)} if result.proof and result.verdict == "proved" else {}
    if given is None:
        return result, files
    result = dataclasses.replace(result, **given.fields, reason=given.reason or result.reason)
    return result, files | given.files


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
        proof=None if finding.failure_bound is None else state.proof,
        policy_sha256=onnx_writer.sha256(policy),
        estimate=evidence.estimate(problem, count),
        notes=notes,
        seconds=driver.seconds,
    )
