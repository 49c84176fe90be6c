"""Shipped experiments and sweeps, as YAML files."""
