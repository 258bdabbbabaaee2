"""`simulate`: judge a given policy by rollouts and exact confidence bounds."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

from martlet.driver import Driver, Progress, Status, complete
from martlet.formats import onnx_writer
from martlet.model.problem import Problem
from martlet.model.simulator import Simulator
from martlet.model.specifications import Stability
from martlet.simulation.backends import open_plant
from martlet.simulation.census import MAX_STEPS, Census, Count
from martlet.simulation.confidence import episodes_needed, lower_bound
from martlet.simulation.rollouts import SLOTS, Rollouts
from martlet.verbs import evidence, preflight, sentences
from martlet.verbs.folder import RunFolder
from martlet.verbs.loading import PathLike, PolicyLike, as_count, as_policy, as_problem, time_limit
from martlet.verbs.refuting import Judgement, refute
from martlet.verbs.result import Result
from martlet.verbs.running import Outcome, Run
from martlet.verbs.traces import Traces

MAX_EPISODES = 5_000_000  # by default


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
    resume: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Test `policy` on fresh episodes. The verdict is `validated`, `refuted` or `unknown`.

    `episodes` defaults to enough for the probability asked. Without a horizon, an episode is cut off after
    `max_steps`, and is then neither a success nor a failure.
    """
    driver, seed = Driver(timeout, progress), as_count("seed", seed, 0)
    episodes = None if episodes is None else as_count("episodes", episodes, 1)
    source, problem = problem, as_problem(problem, probability)
    driver.timeout = timeout or time_limit(problem)
    system, limit = problem.system, problem.horizon or as_count("max_steps", max_steps, 1)
    preflight.check_length(limit)
    given = as_policy(
        policy, system.observation_size, system.actions, normalize=normalize, rescale_actions=rescale_actions
    )

    def work(_: RunFolder) -> Outcome:
        driver.report(Status("preparing"))
        if not isinstance(system, Simulator):
            preflight.check_cost(problem.claim)
            preflight.check_starts(problem)
        with closing(open_plant(problem, SLOTS)) as plant:
            rollouts = Rollouts(problem, given.graph, plant)
            pilot = Census(rollouts, given, plant.starts, plant.slots, limit, (seed, 0))
            census = replace(pilot, episodes=episodes or _planned(problem, pilot), seed=(seed, 1))
            count = driver.run(census)
            judgement = refute(problem, census, count, driver, seed) or _judge(problem, census, count, driver)
        result = Result(
            verdict=judgement.verdict,
            claim=judgement.claim,
            probability=problem.probability,
            reason=judgement.reason,
            policy=given,
            policy_sha256=onnx_writer.sha256(given),
            estimate=evidence.estimate(problem, count),
            notes=evidence.notes(problem, count),
            seconds=driver.seconds,
            traces=Traces(count),
        )
        return result, judgement.files(system.names)

    options: dict[str, object] = {
        "probability": problem.probability,
        "episodes": episodes,
        "max_steps": limit,
    }
    options |= {"given_sha256": onnx_writer.sha256(given)}
    return Run("simulate", source, problem, seed, options, out, overwrite, resume).conduct(driver, work)


def _planned(problem: Problem, census: Census) -> int:
    """How many episodes the test gets. The pilot's own episodes play no part in it."""
    pilot, usual = complete(census), 1000 if isinstance(problem.system, Simulator) else evidence.EPISODES
    if problem.enduring and problem.horizon is None:
        return census.episodes
    needed, missed = episodes_needed(problem.probability), pilot.episodes - pilot.successes
    if needed > MAX_EPISODES or lower_bound(missed, pilot.episodes) > 1 - problem.probability:
        return usual
    return int(min(max(20 * needed, 10 * usual), MAX_EPISODES))


def _judge(problem: Problem, census: Census, count: Count, driver: Driver) -> Judgement:
    p, low = problem.probability, lower_bound(count.successes, count.episodes)
    if driver.stopped:
        advice = "Run it again, to its end." if driver.interrupted else "Try a longer `--timeout`."
        return Judgement("unknown", reason=f"{driver.stopped} before the test was over. {advice}")
    claim = sentences.measured(problem, evidence.estimate(problem, count))
    if problem.enduring and problem.horizon is None:
        return Judgement(
            "unknown",
            reason=f"Rollouts can never establish safety for ever; {count.successes:,} of {count.episodes:,} "
            f"last for {census.limit:,} steps. Use `verify` for a proof, or give a `horizon`.",
        )
    if low >= p:  # never for p = 1, and so never for stability
        return Judgement("validated", claim)
    return Judgement("unknown", claim, _shortfall(problem, census, count), count.failing)


def _shortfall(problem: Problem, census: Census, count: Count) -> str:
    cut, needed = count.episodes - count.successes - count.failures, episodes_needed(problem.probability)
    if cut > count.failures:
        where = f", one at {sentences.point(count.running[0][-1])}"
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
            "That takes a proof, from equations: use `verify`."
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
