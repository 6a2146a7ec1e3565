"""Decision functions: Smith's f, which takes the place of sign() and turns projections into integer codes.

Projections and codes have shape (rows, directions), and ``y`` holds class numbers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twisard.latent.cells import leave_one_out_accuracy
from twisard.table.means import means_by

_MAX_CODE = 2**53
"""The largest magnitude of a code. Beyond it, floats cannot tell neighbouring integers apart."""

_STEPS_IN_SPREADS = np.geomspace(4, 0.5, 19)
"""The steps to try, in within-class standard deviations, from a cell that holds a whole class downwards."""
_ACCURACY_TOLERANCE = 0.02
"""How much leave-one-out accuracy may be given up for fewer directions or a wider step."""


class Rounding(NamedTuple):
    """``round(y / step + offset)``, with a step and an offset for each direction."""

    step: np.ndarray
    offset: np.ndarray

    def __call__(self, projected: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return _as_codes(np.rint(projected / self.step + self.offset))


class Cuts(NamedTuple):
    """Eq. 2: the code counts the cuts at or below the projection. ``cuts`` is (directions, cuts), rising."""

    cuts: np.ndarray

    def __call__(self, projected: np.ndarray) -> np.ndarray:
        pairs = zip(self.cuts, projected.T, strict=True)
        return _as_codes(np.column_stack([np.searchsorted(cuts, along, "right") for cuts, along in pairs]))


class Custom(NamedTuple):
    """A decision function given by the user, whose results are checked to be whole numbers for each row."""

    function: Callable[[np.ndarray], np.ndarray]

    def __call__(self, projected: np.ndarray) -> np.ndarray:
        codes = np.asarray(self.function(projected.copy()))
        if codes.ndim not in (1, 2) or len(codes) != len(projected) or codes.size == 0:
            raise ValueError(
                f"decision must return one code, or one row of codes, for each of the {len(projected)} rows; "
                f"got shape {codes.shape}"
            )
        if codes.dtype.kind not in "biuf" or not np.array_equal(codes, np.floor(codes * 1.0)):
            raise ValueError("decision must return whole numbers: round its result")
        return _as_codes(codes.reshape(len(codes), -1))


DecisionFunction = Rounding | Cuts | Custom


def _as_codes(whole_numbers: np.ndarray) -> np.ndarray:
    """Whole numbers of any type as int64."""
    return np.clip(whole_numbers.astype(np.float64), -_MAX_CODE, _MAX_CODE).astype(np.int64)


def midpoint_cuts(projected: np.ndarray, y: np.ndarray) -> Cuts:
    """Cuts exactly between neighbouring class means, as the paper chooses those of Eq. 2."""
    means = np.sort(means_by(projected, y), axis=0).T
    return Cuts(means[:, :-1] / 2 + means[:, 1:] / 2)


def class_spread(projected: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The standard deviation within classes along each direction, always positive.

    Classes with no spread, such as those of one row, get an eighth of the least gap between two of them.
    The widest step is then half that gap, which leaves a latent class between any two.
    """
    spreads = []
    for along, means in zip(projected.T, means_by(projected, y).T, strict=True):
        unit = np.abs(along).max() or 1.0
        spread = np.std((along - means[y]) / unit)
        if spread < 1e-12:
            gaps = np.diff(np.sort(means / unit))
            spread = gaps.min(where=gaps > 1e-12, initial=2.0) / 8
        spreads.append(spread * unit)
    return np.maximum(spreads, np.finfo(np.float64).tiny)


def _centring_offset(means: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The offset that brings class means nearest to whole numbers: minus their circular mean."""
    return -np.angle(np.exp(2j * np.pi * means / step).sum(axis=0)) / (2 * np.pi)


def learn_rounding(
    projected: np.ndarray,
    y: np.ndarray,
    *,
    fewest_directions: int,
    step: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> Rounding:
    """Learn whichever of step and offset is None, and how many of the leading directions to use.

    Fine cells tell known classes apart, and coarse ones keep a new class in one piece. So this takes the
    fewest directions, then the widest step, whose leave-one-out accuracy is within 0.02 of the best.
    """
    means = means_by(projected, y)
    steps = np.outer(_STEPS_IN_SPREADS, class_spread(projected, y)) if step is None else [step]
    roundings = [
        Rounding(each, _centring_offset(means, each) if offset is None else offset) for each in steps
    ]
    counts = range(fewest_directions, projected.shape[1] + 1)
    accuracy = np.array(
        [[leave_one_out_accuracy(f(projected)[:, :count], y) for f in roundings] for count in counts]
    )
    row, column = np.argwhere(accuracy >= accuracy.max() - _ACCURACY_TOLERANCE)[0]
    return Rounding(*(field[: counts[row]] for field in roundings[column]))
