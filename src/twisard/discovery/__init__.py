"""Grouping rejected rows into candidate classes."""
