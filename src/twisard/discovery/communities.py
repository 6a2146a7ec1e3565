"""Small, pure clusters of rows: communities in the graph of nearest neighbours, by the Louvain method."""

import numpy as np
from scipy.sparse import csr_array

from twisard.native.jit import allocating_kernel

RESOLUTION = 3.0
"""Well above the usual 1, so that a community seldom spans two classes. Joining them comes afterwards."""
GAP = 1.5
"""A distance this many times the usual one crosses a gap."""
_MOST_SWEEPS = 30


def neighbour_graph(distances: np.ndarray, neighbours: np.ndarray) -> csr_array:
    """A symmetric graph in which a row's r-th neighbour has weight 1 / r. Both arrays are (rows, k).

    A class of fewer than k rows has neighbours in other classes. Those edges, far longer than any that the
    other end has, are left out, or modularity would absorb the class.
    """
    n_rows, k = neighbours.shape
    near = distances <= GAP * np.maximum(distances[:, :1], distances[neighbours, -1])
    weights = (near / np.arange(1, k + 1)).ravel()
    graph = csr_array((weights, neighbours.flatten(), np.arange(n_rows + 1) * k), shape=(n_rows, n_rows))
    return graph + graph.T


def contract(graph: csr_array, clusters: np.ndarray) -> csr_array:
    """The graph with one node for each cluster, and the weights between and within clusters added up."""
    members = csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    return (members @ graph @ members.T).tocsr()


def communities(graph: csr_array, resolution: float = RESOLUTION) -> np.ndarray:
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
