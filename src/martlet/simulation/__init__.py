"""Batched rollouts, and what they allow us to say."""
