"""The wiring, the RAMs' hash tables and their kernels. This package takes and returns only arrays."""
