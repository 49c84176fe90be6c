"""The object-centric world model: sprites on a grid of scenery."""
