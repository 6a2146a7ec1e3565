"""Reading rows a block at a time, so that scratch memory doesn't grow with the table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from twisard.native.threads import spans
from twisard.table.rows import Rows

BLOCK_CELLS = 2**22
"""32 MB as float64: large enough to spread the cost of a call, and small beside a table."""


class InfinityError(ValueError):
    """A block holds an infinity. The arguments are its row and column there."""

    def named(self, columns: Sequence[str], first_row: int) -> ValueError:
        """The error by its row in the table and its column's name."""
        row, column = self.args
        return ValueError(
            f"column {columns[column]!r} holds an infinity in row {first_row + row} (counted from 0)"
        )


def check_no_infinity(block: np.ndarray) -> None:
    if block.dtype.kind == "f" and (infinite := np.isinf(block)).any():
        raise InfinityError(*map(int, np.argwhere(infinite)[0]))


@contextmanager
def naming_infinities(columns: Sequence[str], first_row: int = 0) -> Iterator[None]:
    """Report an infinity in a block by its row in the table and its column's name."""
    try:
        yield
    except InfinityError as error:
        raise error.named(columns, first_row) from None


def finite_block(rows: Rows, columns: Sequence[str], start: int, stop: int) -> np.ndarray:
    """Rows ``start`` to ``stop``, if they hold no infinity."""
    block = rows.block(start, stop)
    with naming_infinities(columns, start):
        check_no_infinity(block)
    return block


def check_finite(rows: Rows, columns: Sequence[str]) -> None:
    """Refuse an infinity anywhere in the table."""
    for span in spans(len(rows), max(BLOCK_CELLS // len(columns), 1)):
        finite_block(rows, columns, *span)


def take_rows(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    """The rows at the positions ``chosen``, in that order, as one block. The table is read once, in order."""
    order = np.argsort(chosen)
    rising = chosen[order]
    step = max(BLOCK_CELLS // rows.block(0, 1).shape[1], 64)
    parts = np.split(rising, np.flatnonzero(np.diff(rising // step)) + 1)
    block = np.concatenate([rows.block(part[0], part[-1] + 1)[part - part[0]] for part in parts])
    return block[np.argsort(order)]
