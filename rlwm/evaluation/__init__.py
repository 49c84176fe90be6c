"""Scores, statistics, model diagnostics, videos and reports."""
