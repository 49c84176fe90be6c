"""What agents that learn action values from past steps share."""
