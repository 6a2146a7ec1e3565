"""Watching a stream of rows for drift."""
