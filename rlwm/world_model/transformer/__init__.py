"""A causal transformer over the codes of a frame's patches."""
