"""Real transitions on disk and in memory, and the windows cut from them."""
