"""Which codes mean a known class, and what the others are called.

A cell is the part of space that shares one row of codes. It belongs to the class with most training rows
in it. A cell with no training rows, or only a few stray rows of a class, is a latent class.
"""

from typing import NamedTuple

import numpy as np

LATENT = -1
"""The class number of a cell that belongs to no known class."""
N_LATENT_NUMBERS = 2**48 - 59
"""The modulus of latent class numbers: a prime small enough that a float holds each number exactly."""


class Cells(NamedTuple):
    """The cells of known classes: ``codes`` (cells, directions), and the class number that owns each."""

    codes: np.ndarray
    owner: np.ndarray

    def owners_of(self, codes: np.ndarray) -> np.ndarray:
        """The class number of each row of ``codes``, or ``LATENT``."""
        known, wanted = _keys(self.codes), _keys(codes)
        place = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[place] == wanted, self.owner[place], LATENT)

    def in_order(self) -> bool:
        """Whether the cells are distinct and sorted, as the look-up needs."""
        keys = _keys(self.codes)
        return np.array_equal(np.unique(keys), keys)


def learn_cells(codes: np.ndarray, y: np.ndarray, stray_share: float) -> Cells:
    """Give each cell that holds training rows to its most frequent class; a tie goes to the first.

    One stray row shouldn't claim the cell of a whole new class. So each class gives up its cells of one row,
    then those of two, and so on, while they hold at most ``stray_share`` of its rows in the cells it leads.
    """
    cell, label, count, example = _tally(codes, y)
    leads = np.diff(cell, prepend=-1) > 0
    label, count, example = label[leads], count[leads], example[leads]

    rank = label * (len(y) + 1) + count
    order = np.argsort(rank)
    running = np.r_[0, np.cumsum(count[order])]
    class_start = np.searchsorted(label[order], label)
    in_cells_as_thin = running[np.searchsorted(rank[order], rank, "right")] - running[class_start]
    kept = in_cells_as_thin > stray_share * np.bincount(label, count)[label]
    return Cells(codes[example[kept]], label[kept].astype(np.int64))


def leave_one_out_accuracy(codes: np.ndarray, y: np.ndarray) -> float:
    """The share of rows whose class would still lead their cell without them.

    The only row of a class can't be left out. It is right if it has its cell to itself.
    """
    cell, label, count, _ = _tally(codes, y)
    leads = np.diff(cell, prepend=-1) > 0
    runner_up = np.where(np.r_[cell[1:] == cell[:-1], False], np.roll(count, -1), 0)
    without_the_row = count - (np.bincount(y)[label] > 1)
    return float(count[leads & (without_the_row > runner_up)].sum() / len(y))


def latent_numbers(codes: np.ndarray) -> np.ndarray:
    """Number the cells 0, 1, ... outwards from the origin, by Cantor's pairing.

    Numbers wrap round at ``N_LATENT_NUMBERS``, so two far cells share one with odds of about 1 in 10^14.
    """
    natural = np.where(codes < 0, -2 * codes - 1, 2 * codes).astype(object)
    number = natural[:, 0] % N_LATENT_NUMBERS
    for other in natural.T[1:]:
        number = ((number + other) * (number + other + 1) // 2 + other) % N_LATENT_NUMBERS
    return number.astype(np.int64)


def _keys(codes: np.ndarray) -> np.ndarray:
    """Each row of codes as one sortable value, in the same order on any machine."""
    return np.ascontiguousarray(codes, dtype=">i8").view(f"V{8 * codes.shape[1]}")[:, 0]


def _tally(codes: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Count the rows of each (cell, class) pair that occurs.

    Returns the cell, class, count and one example row of each pair, sorted by cell and then by falling count.
    """
    n_classes = int(y.max()) + 1
    cell_of_row = np.unique(_keys(codes), return_inverse=True)[1]
    pair, example, count = np.unique(cell_of_row * n_classes + y, return_index=True, return_counts=True)
    cell, label = np.divmod(pair, n_classes)
    order = np.lexsort((-count, cell))
    return cell[order], label[order], count[order], example[order]
