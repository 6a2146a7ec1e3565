"""Clustering sparse rows, by the leading principal components of their sketches."""

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from twisard.discovery.clustering import find_clusters
from twisard.table.sparse import SparseRows

_COMPONENTS = (32, 20)
"""The second number is tried if the first parts no rows. A few classes show only once more noise is gone."""
_FEWEST_ALONE, _MOST_ALONE, _ROWS_PER_COMPONENT = 12, 64, 40
"""The components with no known rows. Rejected rows are each class's oddest, and need more than others do."""


def cluster_sketches(rows: SparseRows, block: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The cluster of each vector in ``block``, or -1. Those in ``known`` show how far apart others are.

    Two rows of one class share few columns, and look nearly unrelated. As in latent semantic analysis, the
    leading components keep what many rows share, and drop the rest.
    """
    sketches = np.nan_to_num(np.vstack([block, known])[:, : rows.schema.column_map.sketch_width])
    ours, theirs = np.split(normalize(sketches), [len(block)])
    # Measured from the known rows, even a single new class has a direction of its own.
    centre = (theirs if len(theirs) else ours).mean(axis=0)
    alone = int(np.clip(len(ours) // _ROWS_PER_COMPONENT, _FEWEST_ALONE, _MOST_ALONE))
    counts = _COMPONENTS if len(theirs) else (alone,)
    axes, found = randomized_svd(ours - centre, min(max(counts), len(ours)), random_state=0)[2], []
    for count in counts:
        points = normalize((np.vstack([ours, theirs]) - centre) @ axes[:count].T).astype(np.float32)
        found.append(find_clusters(points[: len(ours)], points[len(ours) :]))
        if len(np.unique(found[-1][found[-1] >= 0])) > 1:
            return found[-1]
    return found[0]
