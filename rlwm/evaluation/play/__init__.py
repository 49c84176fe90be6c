"""A person plays in the dream, in the real game, or in both."""
