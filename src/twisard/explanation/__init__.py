"""Saying which columns make a row unfamiliar."""
