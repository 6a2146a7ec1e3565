"""Wiring, RAM tables and their kernels. Arrays in, arrays out."""
