"""Benchmarks of quality, speed and scale. Run each as ``python -m benchmarks.NAME --data DIR``."""
