"""Which back end runs a problem."""

from martlet.model.problem import Problem
from martlet.model.simulator import CompiledSimulator, MujocoSimulator
from martlet.model.system import System
from martlet.simulation.gym_plant import GymPlant
from martlet.simulation.plant import Equations, Plant

SIMULATOR_SLOTS, GYM_SLOTS = 256, 64


def open_plant(problem: Problem, slots: int = SIMULATOR_SLOTS) -> Plant:
    system = problem.system
    if isinstance(system, System):
        return Equations(system, problem.initial, slots, "initial")
    if isinstance(system, CompiledSimulator):
        return Equations(system.system, system.reset, min(slots, SIMULATOR_SLOTS))
    if isinstance(system, MujocoSimulator):
        from martlet.simulation.mujoco_plant import MujocoPlant  # here, since MuJoCo is an extra

        return MujocoPlant(system, min(slots, SIMULATOR_SLOTS))
    return GymPlant(system, min(slots, GYM_SLOTS))
