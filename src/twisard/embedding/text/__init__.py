"""Sentences: reading them, embedding them, and picking out their words."""
