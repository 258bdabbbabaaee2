"""A drone in a plane, with obstacles and wind."""

from martlet.problems._drone import drone

problem = drone(2)
