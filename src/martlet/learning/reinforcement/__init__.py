"""Reinforcement learning: one PPO core, with RAPCPO and its baselines as variations on it."""
