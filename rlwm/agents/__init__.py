"""Learners, their networks, and returns as pure functions."""
