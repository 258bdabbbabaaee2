"""`verify`: prove a given policy as it is, refute it, or repair it."""

from __future__ import annotations

from dataclasses import replace

import jax
import numpy as np

from martlet.certifying.strategy import Strategy
from martlet.driver import Driver, Progress, Status
from martlet.errors import require
from martlet.formats import onnx_writer
from martlet.kernel.claim import Claim
from martlet.learning.given import Repairing, Supplied
from martlet.learning.scene import Scene
from martlet.model.evaluator import weights_of
from martlet.model.policy import Policy
from martlet.model.problem import Problem
from martlet.model.simulator import Simulator
from martlet.simulation.census import MAX_STEPS, Census
from martlet.verbs import evidence, obstacles, preflight, proving, sentences
from martlet.verbs.folder import RunFolder
from martlet.verbs.loading import (
    MAX,
    PathLike,
    PolicyLike,
    as_certificate,
    as_count,
    as_policy,
    as_problem,
    time_limit,
)
from martlet.verbs.refuting import refute
from martlet.verbs.result import Change, Result
from martlet.verbs.running import Outcome, Run

STEPS_SIMULATED = 1_000_000  # about, at most, before the search
SHARE, SHARE_BEFORE_REPAIR = 0.9, 0.5  # of the time limit, for the search. A last look for failures follows


def verify(
    problem: Problem | PathLike,
    policy: PolicyLike,
    *,
    normalize: PathLike | None = None,
    rescale_actions: bool | None = None,
    repair: bool = False,
    out: PathLike | None = None,
    seed: int = 0,
    probability: float | str | None = None,
    timeout: float | None = None,
    certificate: str = "auto",
    max_steps: int = MAX_STEPS,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Certify `policy`: an ONNX file, a Stable-Baselines3 zip, a result's `policy`, or a JAX function.

    The verdict is `proved`, `refuted` or `unknown`. Only with `repair`, and only if the policy is not proved
    as it is, are its weights changed. Episodes still running after `max_steps` count as hovering.
    """
    driver, seed = Driver(timeout, progress), as_count("seed", seed, 0)
    certificate, limit = as_certificate(certificate), as_count("max_steps", max_steps, 1)
    require(isinstance(repair, bool), f"`repair` must be True or False, but got {repair!r}.")
    preflight.check_length(limit)
    source, problem = problem, as_problem(problem, probability, provable=True)
    limit, safest = problem.horizon or limit, probability == MAX and problem.probability < 1
    require(
        not (safest and repair), "`repair` needs a probability to aim for. Give a number in place of max."
    )
    driver.timeout, system = timeout or time_limit(problem), problem.system
    require(
        not isinstance(system, Simulator),
        "A proof needs a System's equations, and this problem has only a Simulator. Use `simulate` for a "
        "confidence bound.",
    )
    given = as_policy(
        policy, system.observation_size, system.actions, normalize=normalize, rescale_actions=rescale_actions
    )
    require(not given.discrete, "Martlet does not prove policies with discrete actions. Use `simulate`.")
    require(
        not repair or weights_of(given.graph),
        "`repair` adjusts a policy's matrices, and this one has none. Write its gains as a matrix product.",
    )

    def work(folder: RunFolder) -> Outcome:
        scene, claim = proving.prepare(problem, certificate, seed, driver)
        plan = proving.strategy(Supplied(scene, given, limit=limit), claim, certificate, driver, folder)
        if safest:
            state = plan.safest()
            return proving.conclude(driver, plan.search, state)
        result, files = _unchanged(plan, given, limit, driver, SHARE_BEFORE_REPAIR if repair else SHARE)
        if repair and result.verdict != "proved":
            return _repaired(scene, claim, certificate, driver, folder, (result, files))
        return result, files

    options = {
        "probability": MAX if safest else problem.probability,
        "certificate": certificate,
        "repair": repair,
    }
    options |= {"max_steps": limit, "given_sha256": onnx_writer.sha256(given)}
    return Run("verify", source, problem, seed, options, out, overwrite, resume).conduct(driver, work)


def _unchanged(plan: Strategy, policy: Policy, limit: int, driver: Driver, share: float) -> Outcome:
    """Rollouts come first, since a policy that fails or hovers is found out far sooner than a search ends."""
    search = plan.search
    scene, rollouts = search.scene, search.learner.rollouts
    driver.report(Status("simulating"))
    state = search.step(search.init())
    length = limit if scene.enduring else np.mean([len(path) for path in state.best.paths])
    episodes = int(np.clip(STEPS_SIMULATED // length, rollouts.plant.slots, evidence.EPISODES))
    census = Census(rollouts, policy, scene.initial.uniform, episodes, limit, (scene.seed, 1))
    count = driver.run(census)
    hovering = obstacles.hovering(count, limit, search.claim.allowed_failure)
    failed = max(count.failures / max(count.episodes, 1), state.best.failed)
    suspect = failed > 0.8 * search.claim.allowed_failure or state.best.adrift
    if not (suspect or hovering):
        state = driver.run(search, state=state, share=share, pause=search.laborious)
    if state.proved:
        return proving.conclude(driver, search, plan.with_cost(search.rest(state)), count)
    refuted = (
        None
        if hovering and not suspect
        else refute(scene.problem, census, count, driver, scene.seed, state.suspects)
    )
    if not (refuted or hovering):
        state = driver.run(search, state=state, share=share)
        if not state.proved and state.suspects is not None:
            refuted = refute(scene.problem, census, count, driver, scene.seed + 1, state.suspects)
    result, files = proving.conclude(driver, search, plan.with_cost(search.rest(state)), count)
    if refuted:
        return replace(
            result, verdict=refuted.verdict, claim=refuted.claim, reason=refuted.reason
        ), refuted.files(scene.problem.system.names)
    early = None if census.done(count) else f"{driver.stopped} before the search began. Allow more time."
    return replace(result, reason=early or hovering or result.reason), files


def _repaired(
    scene: Scene, claim: Claim, certificate: str, driver: Driver, folder: RunFolder, before: Outcome
) -> Outcome:
    """A repair that is not proved is not handed over."""
    given, files = before
    plan = proving.strategy(Repairing(scene, given.policy), claim, certificate, driver, folder)
    state = plan.cheapest()
    result, proof = proving.conclude(driver, plan.search, state)
    if result.verdict != "proved":
        note = f"No repair was proved, so this result is about the policy as it was given. {result.reason}"
        return replace(given, notes=(*given.notes, note)), files
    if result.policy_sha256 == given.policy_sha256:
        return result, proof
    visited = np.concatenate([scene.starts[:1024], *(path[:-1] for path in state.learning.best.paths)])
    noise = scene.noise.draw(scene.rng("change"), len(visited))
    seen = jax.jit(scene.system.observations)(visited, noise)
    widths = scene.system.actions.high - scene.system.actions.low
    gaps = np.nan_to_num(np.abs(result.policy(seen) - given.policy(seen)) / np.maximum(widths, 1e-300)).max(
        axis=1
    )
    change = Change(float(gaps.mean()), float(gaps.max()), given.policy_sha256, given.verdict)
    notes = (sentences.changed(change), *result.notes)
    claim_text = f"{result.claim} This holds for the repaired policy, not for the one given."
    return replace(result, claim=claim_text, policy_changed=True, change=change, notes=notes), proof
