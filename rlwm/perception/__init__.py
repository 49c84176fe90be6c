"""Frames to observations, with no gradient: the frame stack, and colour blobs."""
