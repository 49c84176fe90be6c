"""Dopamine's DQN and Rainbow, which need the `dopamine` extra."""
