"""Thresholds that hold classes to rates of their own.

A row is compared with the threshold of its *nearest* class, but a rate concerns the rows whose *true* class
it is. So a class's allowance of rejections is first spent on its misclassified rows that other classes'
thresholds reject, and its own threshold gets the rest. Where that is not enough, the other thresholds are
lowered, as far as their own classes' rows reach.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from twisard.model.calibration.p_values import KnownScores, rounded
from twisard.parameters import option_name

EACH = "each"

_ROUNDS = 8
"""Each class's threshold changes how many of the others' rows are rejected, so the thresholds are found by
iteration. This many rounds are enough for them to settle."""
_OWN_SHARE = 0.25
"""The share of a class's allowance that is kept for its own threshold, however many of its misclassified rows
are rejected. Otherwise the threshold could fall to the score of its one worst row."""
_MOST_LARGER = 4
"""A class's threshold is not lowered for the sake of a class that is over this many times smaller. That would
let unknown rows through to save a few misclassified ones."""


def check_class_rates(class_rates: Any) -> None:
    """Raise a ValueError unless this is None, "each", or a share for each of some labels."""
    if class_rates is None or (isinstance(class_rates, str) and class_rates == EACH):
        return
    if not isinstance(class_rates, Mapping):
        raise ValueError(f"class_rates must be 'each' or a dict of labels and rates, got {class_rates!r}")
    for label, rate in class_rates.items():
        if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 <= float(rate) < 1:
            raise ValueError(
                f"{option_name('class_rates', '--class-rate')} takes shares from 0 to below 1, such as 0.01, "
                f"got {rate!r} for {label!r}"
            )


def rates_of(class_rates: Any, classes: np.ndarray, overall_rate: float) -> np.ndarray:
    """The rate that each class is held to, of shape (classes,), with NaN where it has none of its own."""
    if isinstance(class_rates, str):
        return np.full(len(classes), overall_rate)
    return np.array([(class_rates or {}).get(label, np.nan) for label in classes.tolist()], float)


def class_thresholds(
    known: KnownScores, rates: np.ndarray, common_threshold: float, floor: float
) -> np.ndarray:
    """The least score accepted in each nearest class: float32, of shape (classes,).

    A class without a rate of its own starts from ``common_threshold``. No threshold is below ``floor``.
    """
    thresholds = rounded(np.full(len(rates), max(common_threshold, floor)))
    sizes, new_row = _sizes(known)
    allowances = rates * (sizes + new_row) - new_row + 1e-9
    order = np.lexsort((known.scores, known.classes))
    by_class = np.split(order, known.classes[order].searchsorted(np.arange(1, len(rates))))
    held = {number: by_class[number] for number in np.flatnonzero(~np.isnan(rates)).tolist()}
    is_correct, first = known.nearest == known.classes, thresholds.copy()
    for _ in range(_ROUNDS):
        left = np.maximum(allowances - _rejected(known, thresholds, ~is_correct), _OWN_SHARE * allowances)
        for number, rows in held.items():
            if len(own := rows[is_correct[rows]]):
                cut = known.scores[own[known.repeats[own[:-1]].cumsum().searchsorted(left[number], "right")]]
                # Too few rows to show the rate can't justify a stricter threshold.
                thresholds[number] = max(cut if allowances[number] >= 0 else min(cut, first[number]), floor)
    # A threshold below all of a class's own rows would let anything pass for that class.
    lowest = np.full(len(rates), np.inf)
    np.minimum.at(lowest, known.nearest[is_correct], known.scores[is_correct])
    for number in sorted(held, key=lambda number: rates[number]):
        if allowances[number] >= 0:
            floors = np.where(sizes <= _MOST_LARGER * sizes[number], np.maximum(lowest, floor), np.inf)
            floors[number] = floor
            _lower_thresholds(known, held[number], allowances[number], floors, thresholds)
    return thresholds


def expected_rates(
    known: KnownScores, thresholds: np.ndarray, rates: np.ndarray, overall_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each class, the expected share of new rows that are rejected, and the rows that this rests on.

    Where a class's own rows set its threshold, the row that set it counts as rejected. The common threshold
    rests on the rows of all classes, so there a further row is rejected only at the ``overall_rate``.
    """
    sizes, new_row = _sizes(known)
    chance = np.where(np.isnan(rates), overall_rate, 1)
    return (_rejected(known, thresholds, True) + chance * new_row) / (sizes + new_row), sizes


def _sizes(known: KnownScores) -> tuple[np.ndarray, np.ndarray]:
    """Each class's number of rows, and the weight of a new row in it, which groups can raise above one."""
    sizes = np.bincount(known.classes, known.repeats, len(known.weights))
    return sizes, np.maximum(sizes * known.least_p / (1 - known.least_p), 1 / known.stride)


def _rejected(known: KnownScores, thresholds: np.ndarray, among: np.ndarray | bool) -> np.ndarray:
    rejected = (known.scores < thresholds[known.nearest]) & among
    return np.bincount(known.classes, known.repeats * rejected, len(thresholds))


def _lower_thresholds(
    known: KnownScores,
    rows: np.ndarray,
    allowance: float,
    floors: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    """Lower thresholds until a class's rejected ``rows`` are within its allowance, nearest misses first.

    No class's threshold is taken below its entry in ``floors``.
    """
    rows = rows[known.scores[rows] < thresholds[known.nearest[rows]]]
    excess = known.repeats[rows].sum() - allowance
    rows = rows[known.scores[rows] >= floors[known.nearest[rows]]]
    lowered = set(known.classes[rows[:1]].tolist())
    for row in rows[np.argsort(thresholds[known.nearest[rows]] - known.scores[rows], kind="stable")]:
        if excess <= 0:
            return
        nearest = int(known.nearest[row])
        thresholds[nearest] = min(thresholds[nearest], known.scores[row])
        # The row that sets a threshold would be rejected had it been new, so each such row still counts.
        excess -= known.repeats[row] - (nearest not in lowered) / known.stride
        lowered.add(nearest)
