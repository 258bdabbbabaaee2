"""The "2D system" of Žikelić, Lechner, Chatterjee and Henzinger, with sets of our choice."""

import martlet as ml
from martlet.problems._parts import cube, linear_system

problem = ml.Problem(linear_system(0.5, saturate=True), ml.Stability(target=cube(0.2)))
