"""`simulate`: judge a given policy by rollouts and exact confidence bounds."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from martlet.driver import Driver, Progress, Status, complete
from martlet.formats import onnx_writer
from martlet.kernel.rounding import Array
from martlet.model.precision import float64
from martlet.model.problem import Problem, Stability
from martlet.model.sampling import RegionSampler
from martlet.model.simulator import Simulator
from martlet.simulation import refutation
from martlet.simulation.backends import open_plant
from martlet.simulation.census import MAX_STEPS, Census, Count
from martlet.simulation.confidence import episodes_needed, lower_bound
from martlet.simulation.refutation import Refutation, Suspects
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, preflight, sentences
from martlet.verbs.folder import FAILURES, POLICY, RunFolder, table
from martlet.verbs.loading import PathLike, PolicyLike, as_count, as_policy, as_problem, default_timeout
from martlet.verbs.result import Result

MAX_EPISODES = 5_000_000  # by default


@dataclass(frozen=True)
class _Judgement:
    verdict: str
    claim: str = sentences.NOTHING
    reason: str | None = None
    failing: tuple[Array, ...] = ()


def simulate(
    problem: Problem | PathLike,
    policy: PolicyLike,
    *,
    normalize: PathLike | None = None,
    rescale_actions: bool | None = None,
    out: PathLike | None = None,
    seed: int = 0,
    probability: float | None = None,
    timeout: float | None = None,
    episodes: int | None = None,
    max_steps: int = MAX_STEPS,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Test `policy` on fresh episodes. The verdict is `validated`, `refuted` or `unknown`.

    `episodes` defaults to enough for the probability asked. Without a horizon, an episode is cut off after
    `max_steps`, and is then neither a success nor a failure.
    """
    driver, seed = Driver(math.inf if timeout is None else timeout, progress), as_count("seed", seed, 0)
    episodes = None if episodes is None else as_count("episodes", episodes, 1)
    problem = as_problem(problem, probability)
    driver.timeout = timeout or default_timeout(problem)
    system, limit = problem.system, problem.horizon or as_count("max_steps", max_steps, 1)
    preflight.check_length(limit)
    policy = as_policy(
        policy, system.observation_size, system.actions, normalize=normalize, rescale_actions=rescale_actions
    )
    with driver, float64():
        driver.report(Status("preparing"))
        extremes = _extremes(problem, seed)
        with RunFolder(out, overwrite) as folder, closing(open_plant(problem, SLOTS)) as plant:
            rollouts = Rollouts(problem, policy.graph, plant)
            pilot = Census(rollouts, policy, plant.starts, plant.slots, limit, (seed, 0))
            census = replace(pilot, episodes=episodes or _planned(problem, pilot), seed=(seed, 1))
            count, suspects = driver.run(census), Suspects(np.empty(0))
            if extremes is not None:
                starts = np.concatenate([[path[0] for path in count.failing] or extremes[:0], extremes])
                linger = limit if isinstance(problem.spec, Stability) else 0  # it may fail after it arrives
                suspects = driver.run(
                    Refutation(rollouts, policy, starts, problem.probability, limit, (seed, 2), linger)
                )
            judgement = _judge(problem, census, count, suspects, driver)
            result = Result(
                verdict=judgement.verdict,
                claim=judgement.claim,
                reason=judgement.reason,
                policy=policy,
                policy_sha256=onnx_writer.sha256(policy),
                estimate=evidence.estimate(problem, count),
                notes=evidence.notes(problem, count),
                out=folder.path,
                seconds=driver.seconds,
            )
            failures = {FAILURES: _table(judgement.failing)} if judgement.failing else {}
            folder.finish(result.to_json(), {POLICY: onnx_writer.dumps(policy), **failures})
    return result


def _extremes(problem: Problem, seed: int) -> Array | None:
    """Check a System, and give the starts that may be its worst. A Simulator's claim is about the average."""
    if isinstance(problem.system, Simulator):
        return None
    problem.check_equations()
    preflight.check_cost(problem)
    preflight.check_starts(problem)
    initial = RegionSampler("initial", problem.initial, problem.system.states)
    return initial.spread(np.random.default_rng(seed), refutation.HEATS[0][0])


def _planned(problem: Problem, census: Census) -> int:
    """How many episodes the test gets. The pilot's own episodes play no part in it."""
    pilot, usual = complete(census), 1000 if isinstance(problem.system, Simulator) else evidence.EPISODES
    needed, missed = episodes_needed(problem.probability), pilot.episodes - pilot.successes
    if needed > MAX_EPISODES or lower_bound(missed, pilot.episodes) > 1 - problem.probability:
        return usual
    return int(min(max(20 * needed, 10 * usual), MAX_EPISODES))


def _judge(problem: Problem, census: Census, count: Count, suspects: Suspects, driver: Driver) -> _Judgement:
    p, low = problem.probability, lower_bound(count.successes, count.episodes)
    within = sentences.within(problem.horizon)

    def refuted(
        failures: int, episodes: int, bound: float, where: str, failing: tuple[Array, ...]
    ) -> _Judgement:
        rate = sentences.at_least(bound, 3)
        misses = f"fails or does not arrive{within}" if within else "fails"
        return _Judgement(
            "refuted",
            f"{where}, the policy {misses} with probability at least {rate}, where the claim allows "
            f"{1 - p:.3g}, at confidence 1 - 1e-6.",
            f"{failures:,} of {episodes:,} episodes fail; one runs from {sentences.point(failing[0][0])} to "
            f"{sentences.point(failing[0][-1])}. See {FAILURES} in the run's folder, or let `solve` "
            "learn another policy.",
            failing,
        )

    if suspects.failing:
        where = f"From the start {sentences.point(suspects.starts[0])}"
        return refuted(suspects.failures, suspects.episodes, suspects.rate, where, suspects.failing)
    if census.done(count) and (rate := lower_bound(count.failures, count.episodes, refutation.RISK)) > 1 - p:
        return refuted(count.failures, count.episodes, rate, "On average over the starts", count.failing)
    if driver.stopped:
        advice = "Run it again, to its end." if driver.interrupted else "Try a longer `--timeout`."
        return _Judgement("unknown", reason=f"{driver.stopped} before the test was over. {advice}")
    claim = sentences.measured(problem.horizon, evidence.estimate(problem, count))
    if low >= p:  # never for p = 1, and so never for stability
        return _Judgement("validated", claim)
    return _Judgement("unknown", claim, _shortfall(problem, census, count), count.failing)


def _shortfall(problem: Problem, census: Census, count: Count) -> str:
    cut, needed = count.episodes - count.successes - count.failures, episodes_needed(problem.probability)
    if cut > count.failures:
        ends = [path[-1] for path in count.paths if len(path) > census.limit]
        where = f", one at {sentences.point(ends[0])}" if ends else ""
        return (
            f"{cut:,} of {count.episodes:,} episodes were still running after {census.limit:,} steps{where}. "
            "If the policy is merely slow, raise `--max-steps`."
        )
    if problem.probability == 1 and isinstance(problem.system, Simulator):
        return "No number of episodes validates probability 1. Ask for less, such as `--probability 0.999`."
    if problem.probability == 1:
        what = "stability" if isinstance(problem.spec, Stability) else "probability 1"
        return (
            f"Rollouts can never establish {what}, though none contradicts it. "
            "That takes a proof, from equations: use `solve`."
        )
    if count.episodes < needed:
        return (
            f"This probability takes at least {needed:,} episodes without a failure. "
            "Pass as many to `--episodes`."
        )
    return (
        f"{count.successes:,} of {count.episodes:,} episodes succeed, which neither confirms nor contradicts "
        f"{problem.probability!r}. Try more `--episodes`, or a lower `--probability`."
    )


def _table(paths: tuple[Array, ...]) -> bytes:
    rows = ([i, t, *x] for i, path in enumerate(paths) for t, x in enumerate(path.tolist()))
    return table(["episode", "step", *(f"x{i}" for i in range(paths[0].shape[1]))], rows)
