"""Support for the Numba kernels: compilation, vector instructions, hashing and threads."""
