"""Q(lambda) on tile-coded blobs: a value learner that needs only the real replay."""
