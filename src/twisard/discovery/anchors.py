"""Choosing the rows to cluster, so that time grows linearly with the rows and their order has no effect.

A few thousand distinct rows, the anchors, are clustered, and every other row follows its nearest anchor.
Anchors are chosen and ordered by row hash. Up to 1,000 further anchors are rows far from the others, so that
a rare class is not lost.
"""

from collections.abc import Callable

import numpy as np

from twisard.discovery.communities import GAP
from twisard.discovery.space import principal_axes
from twisard.explanation.known_rows import nearest_rows
from twisard.native.threads import spans
from twisard.table.rows import Rows, take_rows
from twisard.table.sampling import fingerprints

UNCLUSTERED = -1
"""The cluster number of a row that is in no cluster."""
SMALLEST_CLUSTER = 3
MOST_ANCHORS = 4000
"""The size of the uniform sample of anchors. The search for their neighbours takes quadratic time."""
MANY_COPIES = 5
"""An isolated row that occurs this many times forms a cluster of its own."""
ISOLATION = 3.0
"""A row is isolated if its nearest anchor is further than this multiple of the local spacing."""


def distinct_rows(rows: Rows, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows among those at ``positions``, in order of hash, and which of them each row is."""
    pieces = spans(len(positions), rows_at_once(rows.block(0, 1).shape[1]))
    hashes = np.concatenate([fingerprints(take_rows(rows, positions[a:b])) for a, b in pieces])
    _, firsts, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    return positions[firsts], copy_of


def rows_at_once(width: int) -> int:
    """How many rows of this many numbers to hold in one block."""
    return max(2**21 // width, 64)


def most_anchors(width: int) -> int:
    """The size of the uniform sample, for rows of this many numbers."""
    return int(np.clip(2**24 // width, 500, MOST_ANCHORS))


def choose_anchors(
    locate: Callable[[np.ndarray], np.ndarray], rows: Rows, distinct: np.ndarray, least_reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The anchors, as positions in ``distinct``, and the anchor that each distinct row follows, or -1.

    ``locate`` turns a block of rows into points. A row within ``least_reach`` of an anchor is never isolated.
    """
    width = locate(take_rows(rows, distinct[:1])).shape[1]
    if len(distinct) <= (most := most_anchors(width)):
        return np.arange(len(distinct)), np.arange(len(distinct))
    sample = locate(take_rows(rows, distinct[:most]))
    centre, axes, order = sample.mean(axis=0), principal_axes(sample), np.argsort(distinct)
    points = np.empty((len(distinct), axes.shape[1] + 1))
    for start, stop in spans(len(order), rows_at_once(width)):
        centred = locate(take_rows(rows, distinct[order[start:stop]])) - centre
        along = centred @ axes
        # What the axes miss may be all that sets a rare class apart.
        missed = np.sqrt(np.abs(np.square(centred).sum(axis=1) - np.square(along).sum(axis=1)))
        points[order[start:stop]] = np.column_stack([along, missed])

    # The distance to the third nearest anchor is used, since a rare class may have one or two by chance.
    spacing = local_spacing(*nearest_rows(points[:most], None, 5))
    distances, nearest = (part[:, -1] for part in nearest_rows(points[most:], points[:most], 3))
    isolation = distances / np.maximum(spacing[nearest], 1e-30)
    most_isolated = np.argsort(-isolation, kind="stable")[: most // 4]
    chosen = np.append(np.arange(most), most + np.sort(most_isolated[isolation[most_isolated] > GAP]))

    spacing = local_spacing(*nearest_rows(points[chosen], None, 5))
    distances, nearest = (part[:, 0] for part in nearest_rows(points, points[chosen], 1))
    return chosen, np.where(distances <= np.maximum(ISOLATION * spacing[nearest], least_reach), nearest, -1)


def local_spacing(distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Estimate each row's local spacing: the median of its neighbours' distances to their last neighbour."""
    return np.median(distances[:, -1][neighbours], axis=1)
