"""Choosing an encoding and a wiring: as the paper does, or from the rows alone."""
