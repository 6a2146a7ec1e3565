"""The limit at which Page's CUSUM runs for a given time between false alarms, when its steps are dependent.

A healthy step's gain is a rising function of a normal number. That number is the sum of a slow part, which
follows a first-order autoregression, and of a part that is new at each step. The slow part and the sum of the
gains are a Markov chain, whose mean time to reach the limit solves a linear system (Brook and Evans, 1972).
"""

from functools import lru_cache

import numpy as np
import scipy

from twisard.model.calibration.persistence import Persistence

_SLOW_VALUES = np.linspace(-2.5, 5.5, 21)
"""In standard deviations. False alarms come from the high values, so few low ones are needed."""
_MOST_SLOW = 0.96
"""The share of the slow part is at most this, so that the new part blurs the steps between those values."""
_LEVELS = 40
"""A sum with more values is rounded at random to so many. That adds variance, and so errs on the safe
side."""
_CLOSE_ENOUGH = 1.03
_HIGHEST_LIMIT = 2**28
"""Several times this still fits in 32 bits."""


@lru_cache(maxsize=64)
def limit_for(
    run_length: float, gains: tuple[int, ...], tails: tuple[float, ...], persistence: Persistence, least: int
) -> int:
    """About the lowest limit, from ``least`` up, that healthy steps take ``run_length`` steps to reach.

    ``gains`` are in rising order, and ``tails`` has the chance of at least each of them but the first.
    """
    chain = _chain(np.array(tails), persistence)

    def is_enough(limit: int) -> bool:
        # A time that is too long for floats to show comes out as any huge number, of either sign.
        return limit >= _HIGHEST_LIMIT or abs(_run_length(limit, np.array(gains), *chain)) >= run_length

    low, high = least - 1, least
    while not is_enough(high):
        low, high = high, min(3 * high, _HIGHEST_LIMIT)
    while high > max(low + 1, _CLOSE_ENOUGH * low):
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _chain(tails: np.ndarray, persistence: Persistence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chance of each slow value, of each one after each, and of each gain at each."""
    share = min(persistence.share, _MOST_SLOW)
    values = _SLOW_VALUES if share else np.zeros(1)
    usual = np.exp(-(values**2) / 2)
    # A walk between neighbouring values, which keeps them normal and forgets at the given pace.
    rates = np.sqrt(usual / usual[:, None]) * (np.eye(len(values), k=1) + np.eye(len(values), k=-1))
    rates /= persistence.rows * (_SLOW_VALUES[1] - _SLOW_VALUES[0]) ** 2
    moves = scipy.linalg.expm(rates - np.diag(rates.sum(axis=1)))
    reached = scipy.special.ndtr(
        (scipy.special.ndtri(tails) + np.sqrt(share) * values[:, None]) / np.sqrt(1 - share)
    )
    chances = -np.diff(reached, prepend=1, append=0)
    return usual / usual.sum(), moves / moves.sum(axis=1, keepdims=True), chances


def _run_length(
    limit: int, gains: np.ndarray, usual: np.ndarray, moves: np.ndarray, chances: np.ndarray
) -> float:
    """The mean number of steps that the sum takes from 0 to the limit."""
    levels = np.arange(min(limit, _LEVELS if len(usual) > 1 else _LEVELS * len(_SLOW_VALUES) // 4))
    after = np.maximum(levels[:, None] + gains * len(levels) / limit, 0)
    rounded = np.maximum(1 - np.abs(after[..., None] - levels), 0)
    steps = np.einsum("sgt,xg->sxt", rounded, chances)[..., None] * moves[:, None]
    size = len(levels) * len(usual)
    *_, times, singular = scipy.linalg.lapack.dgesv(np.eye(size) - steps.reshape(size, size), np.ones(size))
    return np.inf if singular else float(usual @ times[: len(usual)])
