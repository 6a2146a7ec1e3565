"""Signals and sounds: reading them, cutting logs into windows, and describing each by a vector."""
