"""Batch environments: Atari, any Gymnasium env, toy games and the dream."""
