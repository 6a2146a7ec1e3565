"""Clustering rejected rows into numbered groups, leaving out those that false rejections could explain.

Only the anchors are clustered (``choose_anchors``).

1. Rows are placed in the model's own views of them, reduced to principal components (``Space``).
2. A row is set aside if it is far from all others, or much nearer to a known row than to any rejected one.
3. The others are clustered. In a table, their graph of nearest neighbours is cut into many small, pure pieces
   (``communities``), and the least separated pair is joined until all stand apart, as is any set that one
   normal distribution describes as briefly. The known classes tell how wide a class is (``join``). A few
   classes of texts or photos tell nothing of the directions in which others vary, so embeddings are clustered
   as if there were no model (``find_clusters``).
4. A cluster is dropped if its rows are about as far from each other as from other rows (``close_knit``).
5. A cluster is dropped if its size and p-values are those of false rejections, and it does not stand clear of
   its nearest class (``_FalseRejections``).
"""

from typing import NamedTuple

import numpy as np

from twisard.discovery.anchors import (
    ISOLATION,
    MANY_COPIES,
    SMALLEST_CLUSTER,
    UNCLUSTERED,
    choose_anchors,
    distinct_rows,
    local_spacing,
)
from twisard.discovery.clustering import close_knit, find_clusters
from twisard.discovery.communities import Moments, communities, join, neighbour_graph
from twisard.discovery.own_space import OwnSpace, vector_widths
from twisard.discovery.separation import lies_clear
from twisard.discovery.space import Space, principal_axes
from twisard.discovery.sparse import cluster_sketches
from twisard.explanation.known_rows import KnownRows, nearest_rows
from twisard.model.decision import Scores
from twisard.table.media import SIGNAL
from twisard.table.rows import Rows, take_rows
from twisard.table.schema import Schema
from twisard.table.sparse import SparseRows

_SLACK = 2.5
"""A class may have this multiple of its expected false rejections, as the rate holds only overall."""
_EXPLAINED_SHARE = 0.75
"""A cluster is put down to false rejections if they can explain at least this share of its rows."""
_MOST_COMPARED = 1000
"""The most known rows that a cluster is compared with."""
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 25, 5
"""The most and the fewest neighbours that a row has in the graph."""
_WIDEST = 9.0
"""A cluster with over this multiple of a known class's variance must be far from all other rows."""
_DENSE = 1.0
"""A row is in a dense place if its second neighbour is within this multiple of a known class's radius."""
_PEER_TO_KNOWN_RATIO = 1.5
"""A row is set aside if its nearest anchor is more than this many times as far as its nearest known row."""
_PEER_TO_KNOWN_RATIO_OF_SIGNALS = 1.0
"""A signal's many noisy features make all distances alike. At 1.5, most false rejections joined a group."""


class _Anchors(NamedTuple):
    """The cluster of each anchor, and its distances to its nearest rows."""

    clusters: np.ndarray
    to_known: np.ndarray
    """The distance to the nearest known row."""
    to_peer: np.ndarray
    """The distance to the nearest other anchor."""


def discover(known: KnownRows, rows: Rows, scores: Scores, schema: Schema) -> np.ndarray:
    """Give each row's cluster, numbered from 0 for the largest, or -1 if it is accepted or in no cluster."""
    clusters, rejected = np.full(len(rows), UNCLUSTERED), np.flatnonzero(~scores.accepted)
    if len(rejected) < SMALLEST_CLUSTER:
        return clusters
    space = Space(known)
    distinct, copy_of = distinct_rows(rows, rejected)
    chosen, leaders = choose_anchors(space.locate, rows, distinct, np.sqrt(space.class_variance))
    block = take_rows(rows, distinct[chosen])
    anchors = _cluster_anchors(known, space, block, rows, schema)

    # A row that is unlike any other but keeps coming back is a cluster in itself.
    found = np.append(anchors.clusters, UNCLUSTERED)[leaders]
    repeated = (found == UNCLUSTERED) & (leaders >= 0) & (np.bincount(copy_of) >= MANY_COPIES)
    found[repeated] = len(chosen) + leaders[repeated]
    found, leaders = found[copy_of], leaders[copy_of]

    false_rejections, candidates = _FalseRejections(scores, known, space), []
    for cluster in np.unique(found[found != UNCLUSTERED]):
        members, led_by = rejected[found == cluster], leaders[found == cluster]
        to_known = float(np.median(anchors.to_known[led_by]))
        to_peer = float(np.median(anchors.to_peer[led_by])) if cluster < len(chosen) else 0.0
        if len(members) >= SMALLEST_CLUSTER and (
            not false_rejections.explains(members)
            or false_rejections.stands_out(members, block[np.unique(led_by)[:100]], to_known, to_peer)
        ):
            candidates.append(members)
    for number, members in enumerate(sorted(candidates, key=len, reverse=True)):
        clusters[members] = number
    return clusters


def _cluster_anchors(
    known: KnownRows, space: Space, block: np.ndarray, rows: Rows, schema: Schema
) -> _Anchors:
    """Set aside the isolated anchors, and cluster the others."""
    points, clusters = space.locate(block), np.full(len(block), UNCLUSTERED)
    to_known = nearest_rows(points, space.known, 1)[0][:, 0]
    if len(points) < SMALLEST_CLUSTER:
        return _Anchors(clusters, to_known, np.zeros(len(points)))
    distances, neighbours = nearest_rows(points, None, min(5, len(points) - 1))
    to_peer = distances[:, 0]
    reach = np.maximum(ISOLATION * local_spacing(distances, neighbours), np.sqrt(space.class_variance))
    # An anchor is set aside if it is much nearer to a known row than to any other anchor, or far from all.
    ratio = _PEER_TO_KNOWN_RATIO_OF_SIGNALS if SIGNAL in schema.kinds else _PEER_TO_KNOWN_RATIO
    kept = (to_peer <= ratio * to_known) & (to_peer <= reach)
    widths = vector_widths(known.rows, known.channels.categorical, schema.embedding_widths)
    if n_embedded := sum(widths or schema.widths):
        kept &= ~np.isnan(block[:, -n_embedded:]).all(axis=1)
    if kept.sum() >= SMALLEST_CLUSTER and isinstance(rows, SparseRows):
        clusters[kept] = cluster_sketches(rows, block[kept], known.rows[:_MOST_COMPARED])
    elif kept.sum() >= SMALLEST_CLUSTER and widths:
        clusters[kept] = _by_own_spacing(known, block[kept])
    elif kept.sum() >= SMALLEST_CLUSTER:
        clusters[kept] = _by_class_width(space, points[kept], block[kept])
        clusters = _without_scatter(known, space, block, clusters)
        # A class that lies among scattered rows was dropped with them, so the dense rows get a second try.
        dense = kept & (clusters == UNCLUSTERED) & (distances[:, 1] <= _DENSE * np.sqrt(space.class_variance))
        if dense.sum() >= SMALLEST_CLUSTER:
            clusters[dense] = clusters.max() + 1 + _by_class_width(space, points[dense], block[dense])
            clusters = _without_scatter(known, space, block, clusters)
    return _Anchors(clusters, to_known, to_peer)


def _without_scatter(known: KnownRows, space: Space, block: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Keep the clusters that are close-knit, and the loose ones that lie clear of all other rows."""
    kept = close_knit(
        space.locate(block), clusters, space.known[:_MOST_COMPARED], _WIDEST * space.class_variance
    )
    ours, theirs = space.locate_plainly(block), space.locate_plainly(known.rows[:_MOST_COMPARED])
    for cluster in np.setdiff1d(clusters, np.append(kept, UNCLUSTERED)):
        members = clusters == cluster
        if lies_clear(ours[members], np.vstack([ours[~members], theirs])):
            kept[members] = cluster
    return kept


def _by_own_spacing(known: KnownRows, block: np.ndarray) -> np.ndarray:
    """Cluster rows as if there were no model. The known rows only show how far apart unrelated rows are."""
    theirs = known.rows[:_MOST_COMPARED]
    space = OwnSpace(np.vstack([block, theirs]), known.channels.categorical, known.channels.widths)
    return find_clusters(space.locate(block), space.locate(theirs))


def _by_class_width(space: Space, points: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Cluster rows in the model's views, in which the known classes tell how wide a class is."""
    axes, plain = principal_axes(points), space.locate_plainly(block)
    points, deviations = points @ axes, space.deviations @ axes
    distances, neighbours = nearest_rows(points, None, _count_neighbours(len(points)))
    # Distances that are small compared with a class's radius are raised to a floor, so they are not gaps.
    graph = neighbour_graph(np.maximum(distances, np.sqrt(space.class_variance) / 2), neighbours)
    small, within = communities(graph), deviations.T @ deviations / len(deviations)
    moments = Moments(points, small, graph, within, space.class_variance)
    return join(moments, small, plain @ principal_axes(plain))


def _count_neighbours(n_rows: int) -> int:
    """Choose the number of neighbours. Few rows get fewer, or they would all form one community."""
    return min(_NEIGHBOURS, max(n_rows // 4, _FEWEST_NEIGHBOURS), n_rows - 1)


class _FalseRejections:
    """Tests whether a cluster of rejected rows could be false rejections of known rows."""

    def __init__(self, scores: Scores, known: KnownRows, space: Space) -> None:
        self._scores, self._known, self._space = scores, known, space
        self._accepted = np.bincount(scores.nearest[scores.accepted], minlength=scores.nearest.max() + 1)

    def stands_out(self, members: np.ndarray, block: np.ndarray, to_known: float, to_peer: float) -> bool:
        """Whether the rows at ``members`` are a tight cluster far from known rows, or beyond their class.

        ``block`` has some of them. ``to_known`` and ``to_peer`` are their typical distances to the nearest
        known and rejected row.
        """
        if to_known > self._space.radius and to_peer < 0.7 * to_known:
            return True
        class_number = int(np.bincount(self._scores.nearest[members]).argmax())
        theirs = self._space.locate_plainly(
            self._known.rows[self._known.members(class_number)[:_MOST_COMPARED]]
        )
        centre = theirs.mean(axis=0)
        ours, theirs = self._space.locate_plainly(block) - centre, theirs - centre
        # Each row is measured along the mean direction of the other rows, so that it cannot bias its own
        # test.
        directions = ours.sum(axis=0) - ours
        along = theirs @ directions.T
        beyond = (ours * directions).sum(axis=1) > along.max(axis=0) + 2 * along.std(axis=0)
        return bool(beyond.mean() > 0.5)

    def explains(self, members: np.ndarray) -> bool:
        """Whether the p-values and number of the rows at ``members`` are those of false rejections."""
        p_values = self._scores.p_value
        middle = np.median(p_values[members])
        if not self._accepted.any():
            # Only rejected rows were given. False ones have p-values spread evenly up to the rate.
            return bool(middle > max(p_values.max() / 4, 2 * p_values[p_values > 0].min(initial=1)))
        # Known rows' p-values are uniform, which tells how many to expect with p-values like the group's.
        nearest, low, high = self._scores.nearest, middle / 2, 2 * middle
        alike = (p_values >= low) & (p_values <= high)
        found = np.maximum(np.bincount(nearest[alike], minlength=len(self._accepted)), 1)
        expected = self._accepted * (high - low)
        explained = np.minimum((_SLACK * expected + 3 * np.sqrt(expected)) / found, 1)
        return bool(explained[nearest[members]].mean() >= _EXPLAINED_SHARE)
