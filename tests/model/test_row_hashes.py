from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from twisard.model.row_hashes import RowHashes

rows = st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 50_000]), st.integers(0, 1)), max_size=30)


def row_hashes(items):
    hashes, ids, groups = np.array(items, np.int64).reshape(-1, 3).T.copy()
    return RowHashes.of(hashes, ids, groups.astype(np.uint64))


@given(st.lists(rows, max_size=6), rows)
def test_it_adds_and_subtracts_as_a_multiset_does(batches, gone):
    total, expected = RowHashes(), Counter()
    for batch in batches:
        total, expected = total.plus(row_hashes(batch)), expected + Counter(batch)
    left = list((expected - Counter(gone)).elements())
    assert total.minus(row_hashes(gone)).entries().tolist() == row_hashes(left).entries().tolist()
    assert total.class_counts(50_001)[1] == sum(count for row, count in expected.items() if row[1] == 1)


@given(st.lists(st.tuples(st.booleans(), rows), max_size=8))
def test_it_finds_the_rows_that_are_left_after_any_changes(changes):
    total, expected = RowHashes(), Counter()
    for is_added, batch in changes:
        total = (total.plus if is_added else total.minus)(row_hashes(batch))
        expected = expected + Counter(batch) if is_added else expected - Counter(batch)
    found = total.find(np.array([3, 0, 3]), np.array([1, 0, 1], np.uint64))
    assert list(zip(*found, strict=True)) == [
        (place, id)
        for place, wanted in enumerate([(3, 1), (0, 0), (3, 1)])
        for key, id, group in sorted(expected.elements())
        if (key, group) == wanted
    ]
    assert total.n_rows == expected.total()
