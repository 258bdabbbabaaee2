"""The built-in problems. Each is a module that defines `problem`, like a user's file."""

SUMMARIES = {
    "linear-stability": "stabilise a noisy 2D linear system",
    "pendulum-stability": "hold a noisy pendulum upright, from any angle and speed",
    "linear-4d-stability": "stabilise a noisy 4D linear system, from anywhere",
    "linear": "reach the origin of a 2D linear system, at 0.999999",
    "linear-hard": "the same from far away, past two obstacles, at 0.999999",
    "pendulum": "bring a pendulum upright without overshooting, at 0.999999",
    "collision": "cross a plane between two obstacles that pull, at 0.999999",
    "triple-integrator": "reach the origin of a 3D linear system, at 0.999999",
    "planar-robot": "steer a robot with inertia between walls, at 0.999999",
    "drone-4d": "fly across a windy plane between obstacles, at 0.999999",
    "drone-6d": "the same in space, at 0.999999",
    "two-link": "bring a slow two-link arm upright, at 0.999999",
    "shortcut": "cross a wall at the least cost, by its gap or round it, at 0.999",
    "swing-up": "swing a pendulum through upright on little torque (simulated)",
    "point-goal": "drive a point robot to a goal between hazards, cheaply (MuJoCo)",
    "fixed-wing": "fly an F-16 along a low corridor, cheaply (simulated)",
    "safety-hopper": "hop under a bar to a goal, cheaply (MuJoCo)",
    "safety-cheetah": "run over a hurdle to a goal, cheaply (MuJoCo)",
}
