"""Steps a second in training: Martlet on `safety-cheetah`, and Stable-Baselines3's PPO on HalfCheetah.

    pip install stable-baselines3 "gymnasium[mujoco]"
    python benchmarks/throughput.py

Both are timed from their first step of training to their last, so Martlet's time includes its compiling and
its screening episodes, which do not count as steps.
"""

import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import martlet as ml

STEPS, PEER_STEPS = 2_000_000, 65_536


def martlet_rate():
    times = []
    result = ml.solve(
        "safety-cheetah", steps=STEPS, progress=lambda status: times.append((status.phase, time.monotonic()))
    )
    learning = [i for i, (phase, _) in enumerate(times) if phase == "learning"]
    return result.training_steps / (times[learning[-1] + 1][1] - times[learning[0]][1])


def peer_rate(copies):
    torch.set_num_threads(1)  # which is faster than more, on networks this small
    model = PPO("MlpPolicy", make_vec_env("HalfCheetah-v5", copies), seed=0, device="cpu")
    start = time.monotonic()
    model.learn(PEER_STEPS)
    return model.num_timesteps / (time.monotonic() - start)


def main():
    ours = martlet_rate()
    print(f"| Learner | Steps a second | Martlet's ratio |\n|---|---|---|\n| Martlet | {ours:,.0f} | |")
    for copies in (1, 8):
        theirs = peer_rate(copies)
        print(f"| Stable-Baselines3, environments: {copies} | {theirs:,.0f} | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main()
