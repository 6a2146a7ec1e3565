"""Walking through rows a block at a time, so that scratch memory doesn't grow with the table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from twisard.encoding.channels import InfinityError
from twisard.encoding.encoder import Encoder
from twisard.table.rows import Rows


def rows_to_read(encoder: Encoder, n_classes: int) -> int:
    """How many rows to score at once: enough to repay fetching each table, few enough to stay in cache."""
    return max(min(3 * 2**19 // encoder.n_features, 2**21 // max(n_classes, 1), 8192), 64)


def rows_to_write(encoder: Encoder) -> int:
    """How many rows to learn at once. Larger blocks grow the tables less often."""
    return max(min(2**26 // (encoder.n_features * (1 if encoder.views is None else 16)), 61_440), 64)


@contextmanager
def naming_infinities(columns: Sequence[str], first_row: int = 0) -> Iterator[None]:
    """Report an infinity in a block by its row in the table and its column's name."""
    try:
        yield
    except InfinityError as error:
        raise ValueError(
            f"column {columns[error.column]!r} holds an infinity in row {first_row + error.row} "
            "(counted from 0)"
        ) from None


def take_rows(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    """The rows at the positions ``chosen``, in that order, as one block. The table is read once, in order."""
    order = np.argsort(chosen)
    rising = chosen[order]
    step = max(2**22 // rows.block(0, 1).shape[1], 64)
    parts = np.split(rising, np.flatnonzero(np.diff(rising // step)) + 1)
    block = np.concatenate([rows.block(part[0], part[-1] + 1)[part - part[0]] for part in parts])
    return block[np.argsort(order)]
