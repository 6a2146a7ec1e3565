"""Calibration: how the scores of known rows are distributed, so that a new score has a p-value.

It takes three steps, which ``calibrating`` runs. ``groups`` finds the rows that depend on each other, as near
``copies`` or a ``series``. ``folds`` scores each row with its group left out. ``ranking`` gives the p-values.
Thresholds, class rates, the error bound and the ``figures`` that describe a model all come from those scores.
"""
