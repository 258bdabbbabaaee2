"""Gymnasium's own mountain car: reach the flag within 999 steps, on as little fuel as can be."""

import gymnasium as gym
import numpy as np

import martlet as ml

simulator = ml.Simulator(lambda: gym.make("MountainCarContinuous-v0"))
problem = ml.Problem(
    simulator,
    ml.ReachAvoid(target=ml.Box([0.45, 0], [np.inf, np.inf]), probability=0.95, horizon=999),
    cost=lambda x, u: u[0] ** 2,  # x is the observation: position and speed
)
