"""The encoding of a table's columns as integer levels. This package knows nothing of RAMs."""
