"""Finding small, pure communities of rows by the Louvain method, and joining them into candidate classes."""

import numpy as np
from scipy.sparse import csr_array

from twisard.native.jit import allocating_kernel
from twisard.table.means import means_by

_RESOLUTION = 3.0
"""Modularity's resolution. It is well above the usual 1, so that a community seldom spans two classes."""
GAP = 1.5
"""A distance of more than this multiple of the local spacing is taken to cross a gap between classes."""
_MOST_SWEEPS = 30
"""The most passes over the nodes at one level of the Louvain method."""
_LEAST_SEPARATION = 2.8
"""Clusters that are fewer standard deviations apart than this are joined.

It is a little above 2.65, the separation of the two halves of one normal distribution.
"""
_LEAST_SPREAD = 0.01
"""This share of the class variance is added to a cluster's, so that tight ones do not seem far apart."""
_TYPICAL_CONTACT = 0.06
"""The share of edge weight between two clusters at which their separation is about unchanged."""
_CONTACT_POWER = 0.1
"""The exponent by which more edge weight between two clusters lowers their separation."""
_COST_OF_A_MEAN = 0.75
"""The description length, in nats, of each coordinate of a further cluster mean."""


def neighbour_graph(
    distances: np.ndarray, neighbours: np.ndarray, closeness: np.ndarray | float = 1.0
) -> csr_array:
    """A symmetric graph in which a row's r-th neighbour has weight ``closeness`` / r. Arrays are (rows, k).

    A class of fewer than k rows has neighbours in other classes. Those edges, far longer than any that the
    other end has, are left out, or modularity would absorb the class.
    """
    n_rows, k = neighbours.shape
    near = distances <= GAP * np.maximum(distances[:, :1], distances[neighbours, -1])
    weights = (near * closeness / np.arange(1, k + 1)).ravel()
    graph = csr_array((weights, neighbours.flatten(), np.arange(n_rows + 1) * k), shape=(n_rows, n_rows))
    return graph + graph.T


def communities(graph: csr_array, resolution: float = _RESOLUTION) -> np.ndarray:
    """Each node's community, numbered from 0, at a local maximum of modularity."""
    clusters = np.arange(graph.shape[0])
    while True:
        moved = _move(graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data, resolution)
        distinct, moved = np.unique(moved, return_inverse=True)
        if len(distinct) == len(moved):
            return clusters
        clusters, graph = moved[clusters], contract(graph, moved)


@allocating_kernel
def _move(starts: np.ndarray, targets: np.ndarray, weights: np.ndarray, resolution: float) -> np.ndarray:
    """Move each node of a CSR graph in turn to the community that gains most, until none gains."""
    n_nodes = len(starts) - 1
    degrees = np.zeros(n_nodes)
    for node in range(n_nodes):
        for edge in range(starts[node], starts[node + 1]):
            degrees[node] += weights[edge]
    clusters, volumes, links = np.arange(n_nodes), degrees.copy(), np.zeros(n_nodes)
    price = resolution / degrees.sum()
    for _ in range(_MOST_SWEEPS):
        settled = True
        for node in range(n_nodes):
            for edge in range(starts[node], starts[node + 1]):
                if targets[edge] != node:
                    links[clusters[targets[edge]]] += weights[edge]
            best = clusters[node]
            volumes[best] -= degrees[node]
            most = links[best] - price * degrees[node] * volumes[best]
            for edge in range(starts[node], starts[node + 1]):
                cluster = clusters[targets[edge]]
                gain = links[cluster] - price * degrees[node] * volumes[cluster]
                if gain > most + 1e-12:
                    best, most = cluster, gain
                links[cluster] = 0.0
            settled &= best == clusters[node]
            clusters[node] = best
            volumes[best] += degrees[node]
        if settled:
            break
    return clusters


def contract(graph: csr_array, clusters: np.ndarray) -> csr_array:
    """The graph with one node for each cluster, and the weights between and within clusters added up."""
    members = csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    return (members @ graph @ members.T).tocsr()


class Moments:
    """The moments of some clusters of points, and the edges between the clusters.

    ``within`` is the known classes' covariance, and ``class_variance`` their typical squared radius. They
    give the width of a class, which cannot be estimated from a few rows.
    """

    def __init__(
        self,
        points: np.ndarray,
        clusters: np.ndarray,
        graph: csr_array,
        within: np.ndarray,
        class_variance: float,
    ) -> None:
        self._sizes, self._means = np.bincount(clusters).astype(float), means_by(points, clusters)
        parts = (points[clusters == cluster] - mean for cluster, mean in enumerate(self._means))
        self._scatters = np.array([part.T @ part for part in parts])
        self._edges = contract(graph, clusters).toarray()
        self._within, self._class_variance = within, class_variance

    def separations(self, cluster: int, others: np.ndarray) -> np.ndarray:
        """The distance between means, in standard deviations along the line that joins them."""
        steps = self._means[others] - self._means[cluster]
        lengths = np.square(steps).sum(axis=1)
        variance, chance = np.zeros(len(others)), np.zeros(len(others))
        for side in (np.array([cluster]), others):
            covariance = self._scatters[side] / np.maximum(self._sizes[side] - 1, 1)[:, None, None]
            variance += ((covariance @ steps[..., None])[..., 0] * steps).sum(axis=1) / 2
            # The means of few rows in many dimensions are this far apart by chance alone.
            chance += np.trace(covariance, axis1=1, axis2=2) / self._sizes[side]
        variance = np.maximum(
            variance + _LEAST_SPREAD * self._class_variance * lengths,
            (steps @ self._within * steps).sum(axis=1),
        )
        # Clusters that are each other's neighbours count as a little closer.
        volumes = self._edges.sum(axis=1)
        contact = self._edges[cluster, others] / np.minimum(volumes[cluster], volumes[others])
        discount = ((contact + 0.01) / _TYPICAL_CONTACT) ** -_CONTACT_POWER
        return discount * np.maximum(lengths - chance, 0) / np.sqrt(variance + 1e-30)

    def join(self, kept: int, gone: int) -> None:
        """Merge the cluster ``gone`` into the cluster ``kept``."""
        step, size = self._means[gone] - self._means[kept], self._sizes[kept] + self._sizes[gone]
        share = self._sizes[gone] / size
        self._scatters[kept] += self._scatters[gone] + np.outer(step, step) * self._sizes[kept] * share
        self._means[kept] += share * step
        self._sizes[kept] = size
        for edges in (self._edges, self._edges.T):
            edges[kept] += edges[gone]
            edges[gone] = 0


def join(moments: Moments, communities: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Join the least separated pair until all are well apart, then any that are only parts of one cloud.

    ``plain`` has the rows merely scaled, without the model's nonlinear views. Returns each row's cluster.
    """
    count = int(communities.max()) + 1
    separations, left = np.full((count, count), np.inf), np.ones(count, bool)
    for cluster in range(count - 1):
        others = np.arange(cluster + 1, count)
        separations[cluster, others] = separations[others, cluster] = moments.separations(cluster, others)
    clusters, branches = communities.copy(), communities.copy()
    proposals: list[np.ndarray] = []
    for _ in range(count - 1):
        kept, gone = divmod(int(separations.argmin()), count)
        branches[branches == gone] = kept
        # Past the limit, joining goes on only to propose sets of clusters that may be one cloud.
        if proposals or separations[kept, gone] >= _LEAST_SEPARATION:
            proposals.append(branches == kept)
        else:
            clusters[clusters == gone] = kept
        moments.join(kept, gone)
        left[gone] = False
        separations[gone] = separations[:, gone] = np.inf
        others = np.flatnonzero(left & (np.arange(count) != kept))
        separations[kept, others] = separations[others, kept] = moments.separations(kept, others)
    for members in reversed(proposals):
        if np.ptp(clusters[members]) and is_one_cloud(plain[members], clusters[members]):
            clusters[members] = clusters[members][0]
    return clusters


def is_one_cloud(points: np.ndarray, clusters: np.ndarray) -> bool:
    """Whether one normal distribution describes the points as briefly as one for each cluster.

    Knowing a point's cluster saves half the log of Wilks' lambda, and costs the entropy of the clusters. By
    the rate-distortion bound, no way to cut up a normal distribution saves as much as it costs.
    """
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    whitened, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    rank = min(int(np.sum(spreads > 1e-4 * spreads[0])), max((len(points) - len(sizes)) // 3, 1))
    between = means_by(whitened[:, :rank], clusters) * np.sqrt(sizes)[:, None]
    unexplained = np.maximum(1 - np.linalg.svd(between, compute_uv=False) ** 2, 1e-6)
    shares = sizes / len(points)
    cost = -shares @ np.log(shares) + _COST_OF_A_MEAN * rank * (len(sizes) - 1) / len(points)
    return bool(-np.log(unexplained).sum() / 2 < cost)
