"""Calibrating the default models' score on held-out rows, and deciding from it."""
