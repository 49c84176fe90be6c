"""Deep Q-learning, with the parts of Rainbow as options."""
