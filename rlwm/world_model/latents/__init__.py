"""Codes for what the past cannot tell: inferred in training, and drawn in a dream."""
