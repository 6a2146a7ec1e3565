"""Clustering points with no known class to tell how wide a class is.

1. The graph of nearest neighbours is cut into small, pure pieces (``communities``).
2. Pieces that touch are joined, those that touch most first, unless they stand apart (``_stand_apart``).
3. A cluster is dropped if it is loose, and so is a row that is far from the rest of its cluster.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from twisard.discovery.anchors import ISOLATION, SMALLEST_CLUSTER, UNCLUSTERED, local_spacing
from twisard.discovery.communities import communities, contract, neighbour_graph
from twisard.explanation.known_rows import nearest_rows

K=15
KDIV=4
RES=3.0
PIECE=1e9
EV=3.5
HC=.25
DMIN=6
S0=2.4
S1=2.
W0=4
W1=25
INSIDE=.5
T0=.85
T1=1.
STRAY=.7
REL=0.
VSEP=0


def find_clusters(points: np.ndarray) -> np.ndarray:
    """Each point's cluster, or -1. The points must be distinct rows, in an order that means nothing."""
    clusters = np.full(len(points), UNCLUSTERED)
    if len(points) <= SMALLEST_CLUSTER or not np.ptp(points, axis=0).any():
        return clusters
    distances, neighbours = nearest_rows(points, None, min(5, len(points) - 1))
    kept = np.flatnonzero(distances[:, 0] <= np.maximum(ISOLATION * local_spacing(distances, neighbours), np.sqrt(points.var(axis=0).sum())/10))
    if len(kept) <= SMALLEST_CLUSTER:
        return clusters
    points = points[kept]
    n = len(points)
    distances, neighbours = nearest_rows(points, None, min(K, max(n // KDIV, 4), n - 1))
    graph = neighbour_graph(distances, neighbours)
    clusters[kept] = _standing(points, _join(points, communities(graph, max(RES, n / PIECE)), graph), distances, neighbours)
    return clusters


def _join(points, clusters, graph):
    edges = contract(graph, clusters).toarray()
    volumes = edges.sum(axis=1) + 1e-9
    np.fill_diagonal(edges, 0)
    untested = edges > 0
    total = points.var(axis=0).sum()
    while untested.any():
        kept, gone = divmod(int(np.where(untested, edges / np.outer(volumes, volumes), -1).argmax()), len(edges))
        untested[kept, gone] = untested[gone, kept] = False
        if not _stand_apart(points[clusters == kept], points[clusters == gone], edges[kept, gone] * (1/volumes[[kept, gone]]).sum(), total):
            clusters[clusters == gone] = kept
            volumes[kept] += volumes[gone]
            for e in (edges, edges.T):
                e[kept] += e[gone]
                e[gone] = 0
            edges[kept, kept] = 0
            for each in (kept, gone):
                untested[each] = untested[:, each] = edges[each] > 0
    return clusters


def _stand_apart(a, b, contact, total):
    if min(len(a), len(b)) < 2:
        return False
    na,nb=len(a),len(b); h=2/(1/na+1/nb)
    step = b.mean(0) - a.mean(0)
    mid = (a.mean(0) + b.mean(0)) / 2
    da, db = a - a.mean(0), b - b.mean(0)
    pa = (a - mid) @ step + np.square(da).sum(1) / (len(a) - 1)
    pb = (b - mid) @ step - np.square(db).sum(1) / (len(b) - 1)
    ma, mb = np.median(pa), np.median(pb)
    if mb <= ma:
        return False
    both = np.sort(np.append(pa, pb))
    sa, sb = pa.std(ddof=1), pb.std(ddof=1)
    d2=pb.mean()-pa.mean()
    sep = d2/np.sqrt((sa**2+sb**2)/2+1e-30)
    z=np.vstack([x[:100]-x[:100].mean(0) for x in (a,b)]); G=(z@z.T).astype(float); m=len(z)-2
    t1=np.trace(G)/m; t2=max((np.square(G).sum()/m**2-t1**2/m)*m*m/max((m-1)*(m+2),1),1e-30)
    if t1*t1/t2>DMIN:
        if contact>HC or d2<REL*total: return False
        if sep>S0+S1/h**.5 and d2*t1/t2>W0+W1/h**.5: return True
    cuts = np.linspace(ma, mb, 13)[1:-1]
    i, j = np.triu_indices(len(cuts), 1)
    lo, hi = cuts[i], cuts[j]
    c, w = both.searchsorted(hi) - both.searchsorted(lo), hi - lo
    ev = []
    for m, s in ((ma, sa), (mb, sb)):
        s = max(s, (mb - ma) / 50)
        l, h = (m - s + 0*lo, np.minimum(m + s, lo)) if m == ma else (np.maximum(m - s, hi), m + s+0*lo)
        top = both.searchsorted(h) - both.searchsorted(l)
        p = w / (w + h - l)
        t = np.maximum(c + top, 1)
        ev.append(np.where(c < t * p, xlogy(c, c / (t * p)) + xlogy(top, top / (t * (1 - p))), 0))
    return np.minimum(*ev).max() > EV


def _standing(points, clusters, distances, neighbours):
    out = np.full(len(points), -1)
    for c in np.unique(clusters):
        m = np.flatnonzero(clusters == c); rest = points[clusters != c]
        if len(m) < 3 or not len(rest): continue
        own = points[m]
        far = np.square(own - rest.mean(0)).sum(1).mean() + rest.var(0).sum()
        d = nearest_rows(own, None, 2)[0].mean(1); md = np.median(d)
        m = m[d <= md + STRAY * max(np.sqrt(far) - md, 0)]
        if len(m) < 3: continue
        kk = max(min(len(m) // 2, 10), 2)
        if (clusters[neighbours[m, :kk]] == c).mean() >= INSIDE and 2*points[m].var(0, ddof=1).sum() < far*(T0 - T1/len(m)):
            out[m] = c
    return out
