"""Columns to integer levels. Knows nothing of RAMs."""
