"""The blob model: how each blob moves, with no rule for any game."""
