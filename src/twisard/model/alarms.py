"""Tests on the p-values of a whole batch: which rows raise an alarm, and what share of them is unknown."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv
from scipy.stats import binomtest, false_discovery_control

from twisard.model.calibration.p_values import KnownScores
from twisard.model.fitted import FittedModel
from twisard.parameters import option_name

_FAMILIAR = 0.1
"""Storey's lambda: rows with a higher p-value are counted as known. A higher value would miss fewer unknown
rows, but give a far noisier estimate."""
_TAIL = 0.0125
"""The probability in each tail of two intervals, the batch's and the calibration's. The four tails add up to
5%, which gives a 95% interval."""


class UnknownShare(NamedTuple):
    """The share of a batch that is of no known class, as ``unknown_share`` gives it.

    Unknown rows that look familiar are not counted, so all three numbers err low.

    Attributes
    ----------
    estimate : float
        The estimated share, from 0 to 1.
    low : float
        The lower end of a 95% confidence interval.
    high : float
        The upper end of that interval.
    """

    estimate: float
    low: float
    high: float


def check_discovery_rate(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        name = option_name("false_discovery_rate")
        raise ValueError(f"{name} must be above 0 and below 1, such as 0.1, got {value!r}")
    return float(value)


def known_scores(model: FittedModel) -> KnownScores:
    """A default model's held-out scores of known rows. Raises a ValueError if it has none."""
    known: KnownScores = model.calibration.known
    if not known.pooled.any():
        raise ValueError(
            "the model has too few rows of each class to show how known rows score: learn more, or give "
            f"some to {option_name('recalibrate', '`twisard recalibrate`')}"
        )
    return known


def pick_alarms(known: KnownScores, scores: np.ndarray, false_discovery_rate: float) -> np.ndarray:
    """Pick rows by Benjamini and Hochberg's procedure, which holds for p-values that share a calibration."""
    return false_discovery_control(known.p_values(scores)) <= false_discovery_rate


def estimate_share(known: KnownScores, scores: np.ndarray) -> UnknownShare:
    """Estimate the share of unknown rows by Storey's method.

    The rows that look familiar are counted as known, and that count is scaled up to allow for the known rows
    that don't look familiar.
    """
    shares, size = known.reference.shares, known.n_effective + 1
    level = shares[max(int(shares.searchsorted(_FAMILIAR, "right")) - 1, 0)]
    n_familiar = int(np.count_nonzero(known.p_values(scores) > level))
    fewest, most = binomtest(n_familiar, len(scores)).proportion_ci(1 - 2 * _TAIL)
    # Where scores tie at the level, fewer known rows fall below it than the level says.
    below = shares[known.reference.scores.searchsorted(known.reference.scores[shares.searchsorted(level)])]
    usual = (
        1 - level,
        betaincinv((1 - level) * size, level * size, _TAIL),
        betaincinv((1 - below) * size, below * size, 1 - _TAIL),
    )
    found = 1 - np.array([n_familiar / len(scores), most, fewest]) / usual
    return UnknownShare(*found.clip(0, 1).tolist())
