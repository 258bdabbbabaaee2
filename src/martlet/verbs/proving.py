"""`solve` for a System: search for a policy and its proof."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from martlet.certifying.search import Search, Searching
from martlet.certifying.strategy import Strategy
from martlet.driver import Driver, Status, complete
from martlet.errors import require
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.kernel.claim import Claim
from martlet.kernel.proof import Finding, verify
from martlet.learning.given import Supplied
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.model.policy import Policy
from martlet.model.problem import Problem
from martlet.simulation.census import MAX_STEPS, Census, Count
from martlet.simulation.confidence import lower_bound
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, obstacles, preflight, sentences
from martlet.verbs.folder import CHECKPOINT, PROOF, RunFolder
from martlet.verbs.result import Result
from martlet.verbs.running import Outcome
from martlet.verbs.traces import Traces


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
    safest: bool = False,
) -> Outcome:
    """Without `learn`, the search learns its own policies. Only `repair` lets it change a given one."""
    scene, claim = prepare(problem, certificate, seed, driver)
    given = learn and learn(scene, claim)
    learner = Supplied(scene, given.policy, repair) if given else ThroughDynamics(scene)
    plan = strategy(learner, claim, certificate, driver, folder)
    state = plan.search.init() if given and given.reason else plan.safest() if safest else plan.cheapest()
    result, files = conclude(driver, plan.search, state)
    if given is None:
        return result, files
    return dataclasses.replace(
        result, **given.fields, reason=given.reason or result.reason
    ), files | given.files


def prepare(problem: Problem, certificate: str, seed: int, driver: Driver) -> tuple[Scene, Claim]:
    require(
        certificate != "neural" or problem.horizon is None,
        "A claim with a `horizon` takes a table. Drop `--certificate neural`.",
    )
    driver.report(Status("tracing the equations"))
    claim = problem.claim
    scene = Scene(problem, claim, seed)
    preflight.check_solvable(scene, claim)
    return scene, claim


def strategy(
    learner: ThroughDynamics, claim: Claim, certificate: str, driver: Driver, folder: RunFolder
) -> Strategy:
    def keep(policy: Policy) -> None:
        if not learner.frozen:
            folder.write({CHECKPOINT: onnx_writer.dumps(policy)})

    return Strategy(learner, claim, certificate, driver, keep)


def _unbounded_cost(problem: Problem, driver: Driver) -> str:
    if problem.enduring and problem.horizon is None:
        return "The cost is not bounded, since these episodes never end. Give a `horizon` for a bound."
    if driver.stopped:
        return f"The probability is proved, but the cost is not. {driver.stopped} first."
    return (
        "The probability is proved, but the cost is not: it is only measured in the rollouts. A bound needs "
        "episodes to end from wherever the noise can take them, which for Gaussian noise is every state."
    )


def conclude(driver: Driver, search: Search, state: Searching, count: Count | None = None) -> Outcome:
    """The result, with its proof file. Without a `count` of the policy's episodes, it makes one."""
    scene, policy, finding = search.scene, search.policy(state), state.finding
    if driver.resumed and state.proof is not None:  # a checkpoint's word is not the kernel's
        graph = search.learner.policy([]).graph if search.learner.frozen else state.proof.policy
        proof = dataclasses.replace(state.proof, claim=search.claim, policy=graph)
        state, policy, finding = dataclasses.replace(state, proof=proof), Policy(graph), verify(proof)
    require(state.proof is not None or finding == Finding(), "The checkpoint lacks its proof. Start afresh.")
    problem, proved = scene.problem, finding.verdict == "proved"
    if count is None:
        driver.report(Status("simulating", best_bound=finding.failure_bound))
        limit = problem.horizon or max(MAX_STEPS, int(5 * state.best.steps))
        episodes = evidence.episodes(problem, limit, state.best.steps) if proved else SLOTS
        rollouts = Rollouts(problem, policy.graph)
        count = complete(Census(rollouts, policy, scene.initial.uniform, episodes, limit, (scene.seed,)))
    if (
        finding.failure_bound is not None
        and lower_bound(count.failures, count.episodes, 1e-9) > finding.failure_bound
    ):
        finding = Finding(reason=obstacles.contradiction(count))
    elif not proved:
        stopped = driver.stopped or (
            "The search ended without a proof"
            if search.done(state)
            else "The search used up its share of the time limit"
        )
        reason = f"{stopped}. {obstacles.obstacle(state, search)}"
        finding = dataclasses.replace(finding, reason=reason)
    notes = evidence.notes(problem, count)
    if problem.cost is not None and finding.verdict == "proved" and finding.expected_cost is None:
        notes += (_unbounded_cost(problem, driver),)
    claim = (
        state.proof.claim if state.proof and proved else search.claim
    )  # the very one that the kernel judged
    result = Result(
        **dataclasses.asdict(finding),
        claim=sentences.proved(claim, finding),
        probability=claim.probability,
        policy=policy,
        proof=None if finding.failure_bound is None else state.proof,
        policy_sha256=onnx_writer.sha256(policy),
        estimate=evidence.estimate(problem, count),
        notes=notes,
        seconds=driver.seconds,
        traces=Traces(count, None if state.stuck is None else state.stuck[1], state.suspects),
    )
    return result, {
        PROOF: archive.dumps(result.proof)
    } if result.proof and finding.verdict == "proved" else {}
