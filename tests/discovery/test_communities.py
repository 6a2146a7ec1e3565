import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from twisard.discovery.communities import communities, is_one_cloud


def test_a_ring_of_cliques_falls_into_its_cliques():
    edges = block_diag(*[np.ones((6, 6)) - np.eye(6)] * 8)
    for last in range(5, 48, 6):
        edges[last, (last + 1) % 48] = edges[(last + 1) % 48, last] = 1
    groups = communities(csr_array(edges), resolution=1).reshape(8, 6)
    assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 8


@pytest.mark.parametrize("n_columns", [1, 3, 20])
def test_a_cut_up_normal_distribution_is_one_cloud_and_two_apart_are_not(n_columns):
    random = np.random.default_rng(0)
    points = random.normal(size=(2000, n_columns))
    assert is_one_cloud(points, points[:, 0] > 0)
    assert is_one_cloud(points, np.digitize(points[:, 0], [-1, -0.3, 0.3, 1]))
    # For two equal groups, log(1 + d**2 / 4) / 2 passes log(2) at d = 3.46.
    halves = np.arange(2000) % 2
    for distance, expected in (3.2, True), (3.8, False):
        assert is_one_cloud(points + np.outer(halves, np.eye(n_columns)[0]) * distance, halves) is expected
