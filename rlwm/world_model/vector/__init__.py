"""A world model for envs that observe a vector."""
