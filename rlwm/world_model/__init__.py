"""World models and the one trainer that fits them."""
