"""Hits to scores, and scores to verdicts."""
