"""The confidence that holds wrong answers to a bound, among the known rows that are given a class."""

import numpy as np

from twisard.model.calibration.p_values import KnownScores

UNREACHABLE = 2.0
"""A confidence that no row has."""


def least_confidence(known: KnownScores, thresholds: np.ndarray, bound: float) -> float | None:
    """The lowest confidence from which up at most ``bound`` of the held-out answers are wrong.

    Only rows that pass the ``thresholds`` of their nearest class count. One more wrong answer is counted than
    was seen, as in a p-value, so the result is None if there are too few rows to show so low a bound.
    """
    # Wrong answers are rare, so all the rows of a small class count. Together they weigh as its pooled rows
    # do.
    n_classes = len(known.weights)
    weights = np.bincount(known.classes, known.masses, n_classes) / np.bincount(
        known.classes, known.repeats, n_classes
    ).clip(1)
    masses = weights[known.classes] * known.repeats
    answered = (masses > 0) & (known.scores >= thresholds[known.nearest])
    new_row = (
        (masses / known.repeats)[answered]
        @ masses[answered]
        / max(masses[answered].sum(), 1e-300)
        / known.stride
    )
    confidences, places = np.unique(-known.confidences[answered], return_inverse=True)
    totals = np.bincount(places, masses[answered]).cumsum() + new_row
    if not len(totals) or new_row > bound * totals[-1]:
        return None
    wrong = np.bincount(places, (masses * (known.nearest != known.classes))[answered]).cumsum() + new_row
    if not len(within := np.flatnonzero(wrong <= bound * totals)):
        return UNREACHABLE
    return 0.0 if within[-1] == len(totals) - 1 else float(-confidences[within[-1]])


def doubtful_share(known: KnownScores, thresholds: np.ndarray, confidence: float) -> float | None:
    """The share of held-out known rows that pass the ``thresholds`` but not the ``confidence``."""
    doubtful = (known.scores >= thresholds[known.nearest]) & (known.confidences < confidence)
    return float(np.average(doubtful, weights=known.masses)) if known.pooled.any() else None
