"""Grouping rows into candidate classes: those that a model rejects, or any rows with no model."""
