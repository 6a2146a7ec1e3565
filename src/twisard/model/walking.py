"""Encoding rows a block at a time, on several threads."""

from collections.abc import Callable, Sequence

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.state import ModelState
from twisard.native.jit import read_only
from twisard.native.simd import LANES
from twisard.native.threads import in_threads, spans
from twisard.table.blocks import InfinityError
from twisard.table.rows import Rows


def map_blocks(
    state: ModelState,
    rows: Rows,
    columns: Sequence[str],
    work: Callable[[np.ndarray, Encoded], tuple[np.ndarray, ...]],
    threads: int,
) -> tuple[np.ndarray, ...]:
    """Join the arrays that ``work`` gives for each block of ``rows`` and its encoding."""
    encoder, n_rows = state.plan.encoder, len(rows)

    def run(start: int, stop: int) -> tuple[np.ndarray, ...]:
        block = read_only(rows.block(start, stop))
        try:
            encoded = encoder.encode(block)
        except InfinityError as error:
            raise error.named(columns, start) from None
        return work(block, encoded)

    if n_rows <= LANES:
        return run(0, n_rows)
    # Two rows tell the shapes, so that each block can be written straight into the result.
    results = tuple(np.empty((n_rows, *first.shape[1:]), first.dtype) for first in run(0, 2))

    def fill(span: tuple[int, int]) -> None:
        for result, part in zip(results, run(*span), strict=True):
            result[span[0] : span[1]] = part

    in_threads(
        fill, spans(n_rows, encoder.rows_to_read(state.class_index.size), threads, smallest=256), threads
    )
    return results
