"""Kin: rows that are more alike than new rows will be, and so must be left out together."""
