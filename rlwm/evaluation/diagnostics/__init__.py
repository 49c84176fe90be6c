"""What a world model gets wrong, measured through its protocol alone."""
