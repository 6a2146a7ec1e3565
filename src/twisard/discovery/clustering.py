"""Clustering points with no known class to tell how wide a class is.

1. A point is set aside if it is isolated, or hardly nearer to its neighbours than to any other point.
2. The graph of nearest neighbours is cut into small, pure pieces (``communities``).
3. Pieces that touch are joined, those that touch most first, unless they stand apart (``stand_apart``).
4. A cluster is dropped if its points have little in common, and so is a stray point in one (``close_knit``).
"""

import numpy as np
from scipy.sparse import csr_array

from twisard.discovery.anchors import ISOLATION, SMALLEST_CLUSTER, UNCLUSTERED, local_spacing
from twisard.discovery.communities import communities, contract, neighbour_graph
from twisard.discovery.separation import stand_apart
from twisard.explanation.known_rows import nearest_rows
from twisard.table.means import means_by

_NEIGHBOURS, _FEWEST_NEIGHBOURS = 12, 4
"""The most and the fewest neighbours that a point has in the graph. More would blur classes of ten rows."""
_RESOLUTION, _POINTS_PER_RESOLUTION = 2.5, 400
"""Modularity's resolution. It grows with the points, or the pieces would span several classes."""
_NEAREST_PIECES = 3
"""Each piece is tested against at least this many others, which covers both its sides in a chain."""
_LEAST_REACH = 0.1
"""A point is never isolated if its neighbour is within this share of unrelated points' distance."""
_LONE = 0.76
"""A point is lone if its neighbours' squared distance is over this share of unrelated points'."""
_LONE_TO_CLOSE = 1.3
"""It must also be this multiple of the closest points'. Many columns of noise put all points far apart."""
_STRAY = 0.65
"""A point is a stray if it lies over this share of the way from its cluster's spacing to other points."""
_LOOSE = 0.91
"""A cluster is loose if the squared distance between its points is over this share of that to other points.
Unrelated sentences give about 1, and the widest real classes 0.85."""
_LOOSE_BY_CHANCE = 0.8
"""The closest n of N unrelated points give a share that is lower by up to this times sqrt(log(N / n)) / n."""
_LOOSE_IF_WIDE = 0.25
"""The same share for a wide cluster. A patch of evenly scattered rows gives more than this."""
_LEAST_INSIDE = 0.5
"""At least this share of the nearest neighbours of a cluster's points must be in the cluster."""


def find_clusters(points: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    """Each point's cluster, or -1. The points must be of distinct rows, in an order that means nothing.

    A cluster must stand out from the other points and from the ``background``, which is not clustered. So
    without a background, points that are all one cloud give no cluster.
    """
    clusters = np.full(len(points), UNCLUSTERED)
    background = points[:0] if background is None else background
    if len(points) < SMALLEST_CLUSTER or not np.ptp(points, axis=0).any():
        return clusters
    # The mean squared distance between two points, or from one to the background if that is further.
    unrelated = max(2 * points.var(axis=0, ddof=1).sum(), _mean_square(points, background))
    distances, neighbours = nearest_rows(points, None, min(5, len(points) - 1))
    reach = np.maximum(ISOLATION * local_spacing(distances, neighbours), _LEAST_REACH * np.sqrt(unrelated))
    squares, isolated = np.square(distances[:, :2]).mean(axis=1), distances[:, 0] > reach
    lone = squares > max(_LONE * unrelated, _LONE_TO_CLOSE * np.quantile(squares, 0.05))
    if len(kept := np.flatnonzero(~(isolated | lone))) < SMALLEST_CLUSTER:
        return clusters
    clusters[kept] = _cluster(points[kept], unrelated)
    # A lone point may still be at the edge of a cluster, if its nearest neighbours agree on one.
    first, second = clusters[neighbours[:, :2]].T
    clusters = np.where(lone & ~isolated & (first == second), first, clusters)
    return close_knit(points, clusters, background, np.inf)


def _cluster(points: np.ndarray, unrelated: float) -> np.ndarray:
    count = min(_NEIGHBOURS, max(len(points) // 4, _FEWEST_NEIGHBOURS), len(points) - 1)
    distances, neighbours = nearest_rows(points, None, count)
    graph = neighbour_graph(distances, neighbours, np.maximum(1 - np.square(distances) / unrelated, 0.02))
    pieces = communities(graph, max(_RESOLUTION, len(points) / _POINTS_PER_RESOLUTION))
    clusters = _join(points, pieces, graph, unrelated / 2)
    sizes = np.bincount(clusters)
    # A small cluster is judged by fewer neighbours, since it has few to offer.
    counted = np.arange(count) < np.maximum(sizes[clusters] // 2, 2)[:, None]
    inside = ((clusters[neighbours] == clusters[:, None]) & counted).sum(axis=1) / counted.sum(axis=1)
    return np.where((np.bincount(clusters, inside) >= _LEAST_INSIDE * sizes)[clusters], clusters, UNCLUSTERED)


def _join(points: np.ndarray, pieces: np.ndarray, graph: csr_array, variance: float) -> np.ndarray:
    """Test each pair of clusters that touch, and again whenever one of the two has grown."""
    clusters, edges = pieces.copy(), contract(graph, pieces).toarray()
    volumes = edges.sum(axis=1) + 1e-9
    np.fill_diagonal(edges, 0)
    # Chance can break a thin chain of points, so the nearest pieces touch a little even if no edge says so.
    # Small pieces are spared, since they have too few points to show a valley.
    if len(large := np.flatnonzero(np.bincount(pieces) > _NEIGHBOURS)) > _NEAREST_PIECES:
        nearest = nearest_rows(means_by(points, pieces)[large], None, _NEAREST_PIECES)[1]
        edges[large[:, None], large[nearest]] += 1e-9
        edges = np.maximum(edges, edges.T)
    untested = edges > 0
    while untested.any():
        kept, gone = divmod(int((untested * edges / np.outer(volumes, volumes)).argmax()), len(edges))
        untested[kept, gone] = untested[gone, kept] = False
        contact = edges[kept, gone] * (1 / volumes[kept] + 1 / volumes[gone])
        if stand_apart(points[clusters == kept], points[clusters == gone], contact, variance):
            continue
        clusters[clusters == gone] = kept
        volumes[kept] += volumes[gone]
        for side in (edges, edges.T):
            side[kept] += side[gone]
            side[gone] = 0
        edges[kept, kept] = 0
        for changed in (kept, gone):
            untested[changed] = untested[:, changed] = edges[changed] > 0
    return clusters


def close_knit(points: np.ndarray, clusters: np.ndarray, background: np.ndarray, widest: float) -> np.ndarray:
    """The clusters without their strays, and without those whose points have little in common.

    A cluster whose variance is over ``widest`` is held to a stricter bound.
    """
    kept = np.full(len(points), UNCLUSTERED)
    for cluster in np.unique(clusters[clusters != UNCLUSTERED]):
        members = np.flatnonzero(clusters == cluster)
        others = np.vstack([points[clusters != cluster], background])
        if len(members) < SMALLEST_CLUSTER or not len(others):
            continue
        unrelated = _mean_square(points[members], others)
        spacing = nearest_rows(points[members], None, 2)[0].mean(axis=1)
        usual = np.median(spacing)
        members = members[spacing <= usual + _STRAY * max(np.sqrt(unrelated) - usual, 0)]
        if len(members) >= SMALLEST_CLUSTER:
            variance = points[members].var(axis=0, ddof=1).sum()
            chance = _LOOSE_BY_CHANCE * np.sqrt(np.log(len(points) / len(members))) / len(members)
            if 2 * variance < unrelated * (_LOOSE_IF_WIDE if variance > widest else _LOOSE - chance):
                kept[members] = cluster
    return kept


def _mean_square(points: np.ndarray, others: np.ndarray) -> float:
    """The mean squared distance from one of ``points`` to one of ``others``, or 0 if there are no others."""
    if not len(others):
        return 0.0
    return float(np.square(points - others.mean(axis=0)).sum(axis=1).mean() + others.var(axis=0).sum())
