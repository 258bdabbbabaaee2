"""A drone in space, with obstacles and wind."""

from martlet.problems._drone import drone

problem = drone(3)
