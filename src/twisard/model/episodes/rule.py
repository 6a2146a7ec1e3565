"""The evidence that one answer gives of an event, and how much of it raises one.

Evidence is counted in whole bits, so that Python and C agree on every event, however a log is cut.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy

from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import KnownScores
from twisard.model.calibration.persistence import Persistence
from twisard.model.episodes.run_length import limit_for
from twisard.model.score.evidence import RULED_OUT
from twisard.parameters import option_name

ROWS_PER_FALSE_EVENT = 10_000
FEWEST_ROWS, MOST_ROWS = 10, 10**12
"""The range of the rows per false event. Floats can't work out a longer run."""

FREE_BITS = 5
"""A step gains ``floor(-log2(p_value))`` less this. So evidence grows only while p-values are typically under
2%, and not where known rows are rejected a few times as often as they should be."""
MOST_GAIN = 10
"""That of a p-value of 3e-5, near which the fitted tail of a small model ends."""
EMPTY_GAIN = 1
"""That of a step that is too empty to judge. A short dropout then raises nothing, and a long one does."""
_FEWEST_STEPS = 3
"""No event rests on fewer, since one or two wild rows are a glitch."""
_CALM_PER_LIMIT = 3
"""An unknown event ends after so many times the evidence that raised it, so that a fault that comes and goes
is one event."""

_LOW = 0.05
_USUAL_ROWS = 10
"""A class's share of low p-values, or of wrong answers, is drawn toward that of all classes by the weight of
so many rows."""
_WORST_SHARE = 0.25
"""No class is taken to have more of either. Beyond that, its events would never be raised."""
_TIMES_IN_A_LAG = 4
"""The autocorrelation length of a series is about so many times the rows in which its scores forget."""


class Limits(NamedTuple):
    """The evidence that changes the episode."""

    unknown: int
    """The bits that raise an event of unknown steps."""
    calm: int
    """The bits against it that end one."""
    votes: int
    """The lead in answers by which a class replaces the present one."""


def check_rarity(value: object) -> float:
    """``rows_per_false_event`` as a float."""
    if isinstance(value, bool) or not isinstance(value, Real) or not FEWEST_ROWS <= float(value) <= MOST_ROWS:
        raise ValueError(
            f"{option_name('rows_per_false_event')} must be a number from {FEWEST_ROWS} to {MOST_ROWS:,}, "
            f"got {value!r}"
        )
    return float(value)


def gains_of(p_values: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
    """Each step's evidence of being unknown, in bits."""
    halvings = 0.5 ** np.arange(FREE_BITS + MOST_GAIN, 0, -1)
    return np.where(is_empty, EMPTY_GAIN, MOST_GAIN - halvings.searchsorted(p_values)).astype(np.int64)


def limits_for(calibration: Calibration, n_learned: int, steps_per_false_event: float) -> Limits:
    """The limits for a model that has learned ``n_learned`` steps."""
    known, has_classes = calibration.known, len(calibration.offsets) > 1
    persistence = calibration.persistence or _from_lag(known.autocorrelation_length)
    # A false event is one of unknown steps or one of a wrong class, and each kind gets half of them.
    run_length = float(np.clip(steps_per_false_event, FEWEST_ROWS, MOST_ROWS)) * (1 + has_classes)
    size = max(float(known.repeats[known.pooled].sum() * known.stride), 1)
    # One standard error of the mean of the held-out scores, on a normal scale, is allowed for.
    doubt = np.sqrt(1 / size + 2 * persistence.share * persistence.rows / n_learned)

    def shifted(tails: np.ndarray, shift: float) -> tuple[float, ...]:
        return tuple(scipy.special.ndtr(scipy.special.ndtri(tails) + shift).tolist())

    gains = np.arange(-FREE_BITS, MOST_GAIN + 1)
    tails = 0.5 ** (gains[1:] + FREE_BITS)
    # Under the least rank, p-values come from a fitted tail. It is trusted to fall only half as fast.
    tails = np.maximum(tails, np.sqrt(tails / (size + 1)))
    if known.masses.any():
        tails += min(np.average(known.scores < RULED_OUT, weights=known.masses), _WORST_SHARE)
    # A log may stay in one class for good, so the class that scores lowest sets the limit.
    worst = _worst_share(known, known.p_values(known.scores) <= _LOW) if has_classes else _LOW
    shift = doubt + scipy.special.ndtri(max(worst, _LOW)) - scipy.special.ndtri(_LOW)
    least = (_FEWEST_STEPS - 1) * MOST_GAIN + 1
    unknown = limit_for(run_length, tuple(gains.tolist()), shifted(tails, shift), persistence, least)
    votes = _FEWEST_STEPS
    if has_classes:
        wrong = max(_worst_share(known, known.nearest != known.classes), 1 / (size + _USUAL_ROWS))
        # A score is about a square of the columns, and forgets twice as fast as which side of a boundary
        # they are on.
        slower = persistence._replace(rows=2 * persistence.rows)
        votes = limit_for(run_length, (-1, 1), shifted(np.array([wrong]), doubt), slower, _FEWEST_STEPS)
    return Limits(unknown, _CALM_PER_LIMIT * unknown, votes)


def _from_lag(lag: int) -> Persistence:
    """For a model whose scores were not measured, as those of older files were not."""
    return Persistence(1.0, lag / _TIMES_IN_A_LAG) if lag else Persistence()


def _worst_share(known: KnownScores, marked: np.ndarray) -> float:
    """The largest share of any class's held-out rows that are ``marked``."""
    if not known.masses.any():
        return _WORST_SHARE
    counts, usual = known.repeats * known.stride, np.average(marked, weights=known.masses)
    shares = (np.bincount(known.classes, counts * marked) + _USUAL_ROWS * usual) / (
        np.bincount(known.classes, counts) + _USUAL_ROWS
    )
    return min(float(shares.max()), _WORST_SHARE)
