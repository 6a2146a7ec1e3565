"""The parts of the score that come from a row's values alone."""
