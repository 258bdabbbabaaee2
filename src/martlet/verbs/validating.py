"""`solve` for a Simulator: learn, and give the verdict from one test on fresh episodes."""

from __future__ import annotations

from dataclasses import replace

from martlet.driver import complete
from martlet.errors import require
from martlet.formats import onnx_writer
from martlet.learning.reinforcement.selection import Selection
from martlet.learning.reinforcement.training import Trainer, Training
from martlet.simulation.census import Count
from martlet.simulation.confidence import lower_bound
from martlet.verbs import evidence, sentences
from martlet.verbs.folder import CURVE
from martlet.verbs.reinforcing import TRAINING_SHARE, Course, curve
from martlet.verbs.result import Result
from martlet.verbs.running import Outcome
from martlet.verbs.traces import Traces

PILOT_STEPS = 32
HOPELESS_EPISODES = 1000  # for the estimate, where validation is out of reach
PATIENCE = 10.0  # seconds of testing that are never refused


def run(course: Course) -> Outcome:
    problem, driver, p = course.problem, course.driver, course.problem.probability
    require(
        p < 1, "No number of episodes validates probability 1. Ask for less, such as `--probability 0.999`."
    )
    with course.trainer(p) as trainer:
        _require_affordable(course, trainer)
        training, choosing = course.learn(trainer)
        best = choosing.best
        census = Selection(trainer, training).census(best, "testing")
        if lower_bound(best.count.episodes - best.count.successes, best.count.episodes) > 1 - p:
            census = replace(census, episodes=min(census.episodes, HOPELESS_EPISODES))
        count = driver.run(census, commit=True)
    estimate, notes = evidence.estimate(problem, count), evidence.notes(problem, count)
    if not trainer.done(training) and not driver.stopped:
        notes += (
            f"Training stopped at {TRAINING_SHARE:.0%} of the time limit, so the run may not reproduce.",
        )
    passed = census.done(count) and estimate.probability_low >= p
    result = Result(
        verdict="validated" if passed else "unknown",
        claim=sentences.measured(problem, estimate) if census.done(count) else sentences.NOTHING,
        probability=p,
        reason=None if passed else _obstacle(course, training, count),
        policy=best.policy,
        policy_sha256=onnx_writer.sha256(best.policy),
        estimate=estimate,
        notes=notes,
        training_steps=trainer.steps(training),
        seconds=driver.seconds,
        traces=Traces(count),
    )
    return result, {CURVE: curve(training)}


def _require_affordable(course: Course, trainer: Trainer) -> None:
    """Time a few steps, and refuse a probability whose smallest test would not fit in the time."""
    driver, horizon = course.driver, trainer.horizon
    pilot = trainer.census(trainer.policy(trainer.init()), 1, "pilot")
    complete(replace(pilot, limit=1))  # which compiles it
    start = driver.seconds
    count = complete(replace(pilot, episodes=pilot.rollouts.plant.slots, limit=min(horizon, PILOT_STEPS)))
    each = (driver.seconds - start) / count.episodes * max(horizon / PILOT_STEPS / 4, 1)
    episodes = trainer.test(0, horizon).episodes
    needed, share = episodes * each, 1 - TRAINING_SHARE
    require(
        needed <= max(share * driver.timeout, PATIENCE),
        f"Validating {course.problem.probability!r} takes {episodes:,} episodes, or about {needed:,.0f} s on "
        f"this simulator, and the time limit leaves {share * driver.timeout:,.0f} s for that. "
        f"Lower `--probability`, or pass `--timeout {2 * needed / share:.0f}`.",
    )


def _obstacle(course: Course, training: Training, count: Count) -> str:
    if course.driver.stopped:
        best = max((point.success for point in training.curve), default=None)
        so_far = "" if best is None else f" The best screening had {best:.1%} succeed."
        return f"{course.driver.stopped} before the final test was over.{so_far} Allow more time."
    failing = [path for path in count.failing if len(path) <= (course.problem.horizon or 0)]
    where = f" One that failed ends at {sentences.point(failing[0][-1])}." if failing else ""
    if lost := [path[0] for path in failing if len(path) == 1]:
        where = f" The reset gives starts that have already failed, such as {sentences.point(lost[0])}."
    return (
        f"{count.successes:,} of {count.episodes:,} fresh episodes succeed, which does not establish "
        f"{course.problem.probability!r}.{where} Allow more {'`--steps`' if course.steps else 'time'}, or "
        "lower `--probability`: some starts may be lost under any policy. If few episodes arrive, give a "
        "`target` whose distance guides the way."
    )
