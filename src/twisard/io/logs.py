"""A log's chunks, cut again so that each can be answered alone as it would be within the whole file."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from twisard.io.parts import Chunk, join_chunks
from twisard.signals.log import Log, LogReader
from twisard.signals.windows import Cutter, Piece


def between_windows(
    log: Log, parse: Callable[[Chunk], pd.DataFrame], chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    """Move the ends of one file's chunks to where a window begins. ``parse`` gives the times and marks.

    The last whole window is held back with the rows after it, since those may need it for their answer.
    """
    held = None
    for chunk in chunks:
        rows = chunk if held is None else join_chunks([held, chunk])
        with rows.naming_lines():
            starts = np.flatnonzero(LogReader(log).breaks(parse(rows), len(rows)))
        counts = np.array(
            Cutter(log.window, 1).feed(Piece(np.zeros((1, len(rows)), bool), starts)).counts, int
        )
        whole = np.flatnonzero(counts == log.window)
        if not (cut := int(counts[: whole[-1]].sum() if len(whole) else starts[-1])):
            held = rows
            continue
        yield rows.take(np.arange(cut))
        # Rows that are taken from the joined chunk would keep every earlier one in memory, to name their
        # lines.
        n_left, source = len(rows) - cut, chunk if len(rows) - cut <= len(chunk) else rows
        held = source.take(np.arange(len(source) - n_left, len(source)))
    if held is not None:
        yield held
