"""Protocols, array types, errors and the registry that every other package shares."""
