"""The training loop, its phases, the run folder and checkpoints."""
