"""`--method rsm`: the paper's algorithm gives a policy, which then goes to the prover unchanged."""

from __future__ import annotations

from martlet.certifying.rsm.candidate import Condition
from martlet.certifying.rsm.loop import Loop, Looping
from martlet.certifying.rsm.settings import Settings
from martlet.driver import Driver
from martlet.formats import onnx_writer
from martlet.kernel.claim import Claim
from martlet.learning.reinforcement.pretraining import EPISODES, HORIZON
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights
from martlet.verbs.folder import CHECKPOINT, RunFolder
from martlet.verbs.proving import Given
from martlet.verbs.sentences import point


def learn(settings: Settings, driver: Driver, folder: RunFolder, scene: Scene, claim: Claim) -> Given:
    condition = Condition(scene, claim, settings.mesh, int(settings.ppo))

    def checkpoint(layers: Weights) -> None:
        folder.write({CHECKPOINT: onnx_writer.dumps(condition.pretrainer.policy(layers))})

    trained = driver.run(condition.pretrainer, lambda state: checkpoint(state.layers))
    loop = Loop(condition, settings, trained.layers)
    state = driver.run(loop, lambda state: checkpoint(state.candidate.policy))
    fields = {
        "paper_test_seconds": driver.seconds if state.passed else None,
        "training_steps": trained.iterations * EPISODES * HORIZON,
    }
    reason = None
    if not state.passed:
        stopped = driver.stopped or f"The limit of rounds={state.rounds} was reached"
        reason = f"{stopped}, and the paper's test has not passed. {_obstacle(condition, state)}"
    return Given(condition.pretrainer.policy(state.candidate.policy), fields, reason=reason)


def _obstacle(condition: Condition, state: Looping) -> str:
    if state.tested is None:
        return "No pass over the mesh had ended. Allow more time."
    (tau, points), violated = condition.mesh, state.tested.violated
    return (
        f"In the last pass, its condition (1) failed at {len(violated):,} or more of the "
        f"{state.tested.estimated:,} mesh points tried, such as {point(points[violated[0]])}. "
        f"Try more `ppo` iterations, a `mesh` finer than {tau:.3g}, or the default method."
    )
