import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from twisard.model.clusters import microaggregate


@given(st.integers(1, 80), st.integers(0, 80), st.integers(1, 50), st.integers(0, 99))
def test_no_cluster_has_under_three_rows_unless_all_rows_do(n_rows, count, n_values, seed):
    points = np.random.default_rng(seed).integers(n_values, size=(n_rows, 2)).astype(np.float32)
    sizes = np.bincount(microaggregate(points, count))
    assert sizes.min() >= min(3, n_rows) and len(sizes) <= max(count, 1)
