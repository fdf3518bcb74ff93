"""Reinforcement learning: PPO, recurrent PPO and SAC."""
