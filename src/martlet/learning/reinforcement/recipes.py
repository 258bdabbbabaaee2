"""How much to train, by what a step of the back end costs."""

from typing import NamedTuple

from martlet.learning.networks import WIDTH
from martlet.model.problem import Problem
from martlet.model.simulator import CompiledSimulator, MujocoSimulator
from martlet.model.system import System


class Recipe(NamedTuple):
    episodes: int  # of the full horizon, that a round of training could hold
    window: int  # steps from each slot in one iteration
    epochs: int
    minibatch: int
    divergence: float  # KL, that one iteration should move the policy by
    entropy: float  # its weight at the start
    decay: float  # of the actor's weights on the waves, which should stay only while they help
    critic_width: int
    screening: float  # the most steps that screening may take, for each step of training
    testing: float  # the like for the final test, if all its episodes lasted the horizon
    actor_width: int = 64
    waves: int = 24
    rehearsal: float = 0.3  # the share of slots that start shortly before a recent failure

    def rows(self, hold: int) -> int:
        """In a window. Steps that are held tell more each."""
        return self.window // min(hold, 2)

    def steps(self, horizon: int, hold: int) -> int:
        return self.episodes * min(max(horizon, 50), 400 * hold)


COMPILED = Recipe(50_000, 64, 2, 1024, 0.008, 0.015, 0.5, 64, 1.0, 0.75)
MUJOCO = Recipe(20_000, 64, 4, 1024, 0.02, 0.0, 0.1, 128, 0.125, 0.25)
# An environment cannot be put in a given state, so it has no rehearsal.
GYMNASIUM = MUJOCO._replace(episodes=3000, minibatch=512, entropy=0.005, rehearsal=0.0)
PROVABLE = COMPILED._replace(episodes=10_000, actor_width=WIDTH, waves=0)


def recipe_for(problem: Problem) -> Recipe:
    kinds = (System, PROVABLE), (CompiledSimulator, COMPILED), (MujocoSimulator, MUJOCO)
    return next((recipe for kind, recipe in kinds if isinstance(problem.system, kind)), GYMNASIUM)
