"""A normalising flow over frames, with a prior that sees the past (VideoFlow)."""
