"""The exact updates that a sweep is made of."""
