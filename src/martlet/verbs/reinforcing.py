"""A whole course of reinforcement learning: rounds of training, until a checkpoint is good enough."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from martlet.driver import Driver, Status
from martlet.formats import onnx_writer
from martlet.learning.reinforcement.method import Method
from martlet.learning.reinforcement.selection import Choosing, Selection
from martlet.learning.reinforcement.training import Point, Trainer, Training
from martlet.model.problem import Problem
from martlet.simulation.backends import open_plant
from martlet.verbs.folder import CHECKPOINT, CURVE, CURVE_SO_FAR, RunFolder, table
from martlet.verbs.proving import Given

TRAINING_SHARE, CHOOSING_SHARE = 0.7, 0.85  # of the time limit. The rest is for the test or the proof
MEASURABLE = 0.999  # the highest probability that training aims for with equations. The prover does the rest


def curve(training: Training) -> bytes:
    return table(Point._fields, training.curve)


@dataclass(frozen=True)
class Course:
    problem: Problem
    method: Method
    steps: int | None  # if given, there is one round
    seed: int
    driver: Driver
    folder: RunFolder

    @contextmanager
    def trainer(self, probability: float) -> Iterator[Trainer]:
        self.driver.report(Status("preparing"))
        with closing(open_plant(self.problem)) as one, closing(open_plant(self.problem)) as other:
            yield Trainer(self.problem, probability, self.method, (one, other), self.steps, self.seed)

    def learn(self, trainer: Trainer) -> tuple[Training, Choosing]:
        def checkpoint(training: Training) -> None:
            policy = Selection(trainer, training).init().best.policy
            self.folder.write({CHECKPOINT: onnx_writer.dumps(policy), CURVE_SO_FAR: curve(training)})

        training = trainer.init()
        while True:
            training = self.driver.run(trainer, checkpoint, training, TRAINING_SHARE)
            checkpoint(training)
            choosing = self.driver.run(Selection(trainer, training), share=CHOOSING_SHARE)
            if choosing.chosen or self.steps or not trainer.done(training):
                return training, choosing
            training = trainer.again(training)

    def for_prover(self, *_: object) -> Given:
        with self.trainer(min(self.problem.probability, MEASURABLE)) as trainer:
            training, choosing = self.learn(trainer)
        return Given(
            choosing.best.policy, {"training_steps": trainer.steps(training)}, {CURVE: curve(training)}
        )
