"""The real steps of a run, on disk and in memory, and all that learners sample from them."""
