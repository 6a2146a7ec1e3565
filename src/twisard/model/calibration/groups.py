"""The first step of calibration: finding the rows that depend on each other, and dealing them into folds.

A new row has no near copy among the training rows, and no neighbour in time. So a training row shows how new
rows will score only if those are left out with it.
"""

from typing import NamedTuple

import numpy as np
import scipy

from twisard.encoding.channels import Channels
from twisard.model.calibration.copies import Copies, find_copies
from twisard.model.calibration.series import autocorrelation_length
from twisard.model.planning.columns import to_points
from twisard.model.recipe import Recipe

FOLDS = 40
"""Each is a bit of a word. Leaving out one in so many costs the other rows little."""
STRETCHES = 5
"""A series has just so many folds. It wanders further in a long stretch than its short lags show."""
_WIDEST_PURGE = 0.15
"""Of a class, on either side of a stretch of time, so that most of it is left to score against."""
_FEWEST_COPIES = 0.05
"""As a share of all rows. Fewer can't move the rate, and allowing for them takes five more heads."""
_LONGEST_CHAIN = 64
"""Of interpolated rows on one segment, through which the folds of its two ends are handed on."""


class Groups(NamedTuple):
    """Each array has one element for each row."""

    folds: np.ndarray
    """From 0 to ``FOLDS``. Within a class they follow the order of the rows."""
    masks: np.ndarray
    """uint64: a bit for each fold in which some row depends on it, its own among them."""
    families: np.ndarray
    """A number that a row shares with its near copies, or -1 if it was interpolated between other rows."""
    lag: int
    """The number of rows over which a series stays alike, or 0 if the rows are no series."""

    def select(self, chosen: np.ndarray) -> "Groups":
        return Groups(self.folds[chosen], self.masks[chosen], self.families[chosen], self.lag)

    @property
    def originals(self) -> np.ndarray:
        """Whether each row stands for a draw of its own, as the first of its family."""
        originals = np.zeros(len(self.families), bool)
        originals[np.unique(self.families, return_index=True)[1]] = True
        return originals & (self.families >= 0)

    def touching(self, first: int, stop: int) -> np.ndarray:
        """The rows that must be left out when the folds from ``first`` up to ``stop`` are scored."""
        return self.masks & np.uint64((1 << stop) - (1 << first)) != 0

    def have_company(self, classes: np.ndarray) -> np.ndarray:
        """Whether each row's class is still there once its fold is left out."""
        common = np.full(classes.max() + 1, ~np.uint64(0))
        np.bitwise_and.at(common, classes, self.masks)
        return common[classes] & _bits(self.folds) == 0


def find_groups(
    rows: np.ndarray,
    scaled: np.ndarray,
    classes: np.ndarray,
    places: np.ndarray,
    channels: Channels,
    recipe: Recipe,
) -> Groups | None:
    """The groups among distinct rows in random order, or None if they look independent.

    ``scaled`` are the rows' scaled channels, and ``places`` tell when they arrived, or are -1.
    """
    if not recipe.significance or not len(rows):
        return None
    points = to_points(scaled, channels.shares)
    order = np.argsort(classes, kind="stable")
    by_class = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    lag = autocorrelation_length(points, places, by_class, recipe)
    numbers = rows[:, ~channels.categorical].astype(np.float64, copy=False)
    copies = find_copies(points, numbers, by_class, recipe)
    if not lag and not any(copies):
        return None
    folds, masks, families = (np.empty(len(rows), kind) for kind in (np.int64, np.uint64, np.int64))
    for members, found in zip(by_class, copies, strict=True):
        folds[members], masks[members], firsts = _deal(places[members], found, lag)
        families[members] = np.where(firsts < 0, -1, members[firsts])
    groups = Groups(folds, masks, families, lag)
    return groups if lag or np.mean(~groups.originals) >= _FEWEST_COPIES else None


def _deal(places: np.ndarray, copies: Copies | None, lag: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The folds and masks of one class, and the first row of each row's family, or -1 if it has none."""
    size = len(places)
    firsts, between = np.arange(size), np.zeros(size, bool)
    # Copies that lie close together in time are left out with their stretch of it. Linking them as well would
    # chain a slow series, or each subject of a panel, into one family that touches every fold.
    if copies and len(copies.pairs) and np.median(np.ptp(places[copies.pairs], axis=1)) < lag:
        copies = None
    if copies is not None:
        links = scipy.sparse.coo_array((np.ones(len(copies.pairs)), copies.pairs.T), shape=(size, size))
        _, starts, families = np.unique(
            scipy.sparse.csgraph.connected_components(links, directed=False)[1], True, True
        )
        firsts, between = starts[families], copies.ends[:, 0] >= 0
    originals = (firsts == np.arange(size)) & ~between
    order = np.argsort(places, kind="stable") if lag else np.arange(size)
    folds = np.empty(size, np.int64)
    folds[order] = np.maximum(np.cumsum(originals[order]) - 1, 0) * FOLDS // originals.sum()
    folds = (folds - folds % (FOLDS // STRETCHES if lag else 1))[firsts]
    masks = np.where(between, np.uint64(0), _bits(folds))
    if copies is not None and between.any():
        for _ in range(_LONGEST_CHAIN):
            masks[between] |= np.bitwise_or.reduce(masks[copies.ends[between]], axis=1)
    masks |= _bits(folds) * (masks == 0)
    if lag:
        masks[order] = _purged(masks[order], places[order], lag)
        np.bitwise_or.at(masks, firsts, masks.copy())
    return folds, masks[firsts], np.where(between, -1, firsts)


def _purged(masks: np.ndarray, places: np.ndarray, lag: int) -> np.ndarray:
    """The masks of rows in order, each with those of the rows within ``lag`` of it."""
    ranks, widest = np.arange(len(masks)), max(int(_WIDEST_PURGE * len(masks)), 1)
    starts = np.maximum(places.searchsorted(places - lag, "right"), ranks - widest)
    stops = np.minimum(places.searchsorted(places + lag), ranks + widest + 1)
    windows = np.bitwise_or.reduceat(np.append(masks, masks[:1]), np.column_stack([starts, stops]).ravel())
    return np.where(places < 0, masks, windows[::2])


def _bits(folds: np.ndarray) -> np.ndarray:
    return np.uint64(1) << folds.astype(np.uint64)
