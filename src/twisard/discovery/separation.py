"""Whether two neighbouring clusters stand apart, or are only parts of one cloud.

In few dimensions any cloud can be cut into compact parts, so only a valley in the density counts. In many
dimensions the parts of one cloud overlap, so a wide step between the means counts too. That needs fewer rows.
"""

import numpy as np
from scipy.special import xlogy

_MOST_TO_ONE, _FEWEST_COMPARED = 4, 40
"""A cluster is compared with at most this many times its own number of points, the nearest, or with 40. The
far side of a large cluster would hide a valley at its near side."""
_MANY_DIMENSIONS = 6.0
"""Above this effective number of dimensions, the parts of one cloud overlap clearly."""
_MOST_CONTACT = (0.08, 1.2)
"""Clusters of n points are joined if they share over ``a + b / n`` of their edge weight."""
_LEAST_SHARE = 0.2
"""Clusters are joined if their squared step is under this share of the variance between clusters."""
_LEAST_SEPARATION = (2.1, 1.2)
"""The step must be ``a + b / sqrt(n)`` standard deviations along its own line. Chance adds the ``b``."""
_LEAST_STEP = (3.0, 20.0)
"""Its square must be ``a + b / sqrt(n)`` times the variance in a typical direction of the clusters."""
_MOST_FOR_SHAPE = 100
"""The most points of each cluster from which its dimensions are counted."""
_SHRINKAGE = 0.3
"""The share of the mean variance that is added in each direction, to steady Fisher's discriminant."""
_POINTS_PER_COLUMN = 5
"""With fewer points for each column, Fisher's discriminant would find a valley in noise."""
_VALLEY_EVIDENCE = 4.5
"""The log likelihood ratio that shows a valley. It is high because many places and many pairs are tried."""
_CLEARANCE = 4.0
"""A cluster lies clear if its neighbours are this many of its standard deviations away. An evenly scattered
patch ends at under 2."""
_FEWEST_FOR_WIDTH = 10
"""Fewer points than this can't show how wide a cluster is."""
_CUTS = 11
"""A valley's ends are sought among this many evenly spaced places between the two clusters."""


def stand_apart(first: np.ndarray, second: np.ndarray, contact: float, variance: float) -> bool:
    """Whether two sets of points should stay two clusters.

    ``contact`` is the weight of the edges between them, as a share of each one's edges, added up.
    ``variance`` is the mean squared distance of all points from their mean.
    """
    small, large = sorted((first.astype(np.float64), second.astype(np.float64)), key=len)
    if len(small) < 2:
        return False
    nearest = np.argsort(np.square(large - small.mean(axis=0)).sum(axis=1), kind="stable")
    large = large[np.sort(nearest[: max(_MOST_TO_ONE * len(small), _FEWEST_COMPARED)])]
    size, step = 2 / (1 / len(small) + 1 / len(large)), large.mean(axis=0) - small.mean(axis=0)
    deviations = small - small.mean(axis=0), large - large.mean(axis=0)
    # Each point is measured along the step between the means without it, so that it cannot bias its own test.
    low = small @ step + np.square(deviations[0]).sum(axis=1) / (len(small) - 1)
    high = large @ step - np.square(deviations[1]).sum(axis=1) / (len(large) - 1)
    within, dimensions = _shape(small, large)
    if dimensions > _MANY_DIMENSIONS:
        square = high.mean() - low.mean()
        if contact > _bound(_MOST_CONTACT, size) or square < _LEAST_SHARE * (variance - within):
            return False
        spread = np.sqrt((low.var(ddof=1) + high.var(ddof=1)) / 2)
        if (
            square > _bound(_LEAST_SEPARATION, np.sqrt(size)) * spread
            and square > _bound(_LEAST_STEP, np.sqrt(size)) * within / dimensions
        ):
            return True
    elif len(small) + len(large) > _POINTS_PER_COLUMN * len(step):
        scatter = sum(part.T @ part / len(part) for part in deviations)
        ridge = _SHRINKAGE * np.trace(scatter) / len(step) + 1e-12
        direction = np.linalg.solve(scatter + ridge * np.eye(len(step)), step)
        low, high = small @ direction, large @ direction
    return _valley_evidence(low, high) > _VALLEY_EVIDENCE


def lies_clear(cluster: np.ndarray, others: np.ndarray) -> bool:
    """Whether the other points that are nearest to a cluster lie well beyond it, and all to one side."""
    if len(cluster) < _FEWEST_FOR_WIDTH:
        return False
    centre = cluster.mean(axis=0)
    nearest = np.argsort(np.square(others - centre).sum(axis=1), kind="stable")[:_FEWEST_FOR_WIDTH]
    step = others[nearest].mean(axis=0) - centre
    return bool(step @ step > _CLEARANCE * (cluster @ step).std(ddof=1))


def _bound(terms: tuple[float, float], size: float) -> float:
    return terms[0] + terms[1] / size


def _shape(*clusters: np.ndarray) -> tuple[float, float]:
    """The trace of the clusters' pooled covariance C, and their effective dimensions, tr(C)**2 / tr(C**2)."""
    deviations = np.vstack(
        [each[:_MOST_FOR_SHAPE] - each[:_MOST_FOR_SHAPE].mean(axis=0) for each in clusters]
    )
    freedom = len(deviations) - len(clusters)
    products = deviations @ deviations.T / freedom
    trace = float(np.trace(products))
    # The estimate of tr(C**2) that is unbiased for a normal distribution.
    squares = (np.square(products).sum() - trace**2 / freedom) * freedom**2 / ((freedom - 1) * (freedom + 2))
    return trace, trace**2 / max(squares, 1e-30)


def _valley_evidence(low: np.ndarray, high: np.ndarray) -> float:
    """How surely some stretch between two sets of numbers is sparser than the middle of each set.

    It is the log likelihood ratio against an even density over that stretch and the less dense middle.
    """
    left, right = np.median(low), np.median(high)
    if right <= left:
        return 0.0
    values, cuts = np.sort(np.append(low, high)), np.linspace(left, right, _CUTS + 2)[1:-1]
    starts, stops = (cuts[ends] for ends in np.triu_indices(_CUTS, 1))
    in_valley = values.searchsorted(stops) - values.searchsorted(starts)
    before, after = (max(side.std(ddof=1), (right - left) / 50) for side in (low, high))
    evidence = []
    for start, stop in (
        (left - before, np.minimum(left + before, starts)),
        (np.maximum(right - after, stops), right + after),
    ):
        on_peak = values.searchsorted(stop) - values.searchsorted(start)
        share, total = (stops - starts) / (stops - starts + stop - start), np.maximum(in_valley + on_peak, 1)
        ratio = xlogy(in_valley, in_valley / (total * share)) + xlogy(
            on_peak, on_peak / (total * (1 - share))
        )
        evidence.append(np.where(in_valley < total * share, ratio, 0))
    return float(np.minimum(*evidence).max())
