"""The built-in problems. Each is a module that defines `problem`, like a user's file."""

SUMMARIES = {
    "linear-stability": "stabilise a noisy 2D linear system",
    "pendulum-stability": "hold a noisy pendulum upright, from any angle and speed",
    "linear": "reach the origin of a 2D linear system, at 0.999999",
    "linear-hard": "the same from far away, past two obstacles, at 0.999999",
    "pendulum": "bring a pendulum upright without overshooting, at 0.999999",
    "collision": "cross a plane between two obstacles that pull, at 0.999999",
}
