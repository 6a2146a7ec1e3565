from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from twisard.model.ledger import Ledger

rows = st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 50_000]), st.integers(0, 1)), max_size=30)


def ledger(items):
    hashes, ids, groups = np.array(items, np.int64).reshape(-1, 3).T.copy()
    return Ledger.of(hashes, ids, groups.astype(np.uint64))


@given(st.lists(rows, max_size=6), rows)
def test_it_adds_and_subtracts_as_a_multiset_does(batches, gone):
    total, expected = Ledger(), Counter()
    for batch in batches:
        total, expected = total.plus(ledger(batch)), expected + Counter(batch)
    left = list((expected - Counter(gone)).elements())
    assert total.minus(ledger(gone)).entries().tolist() == ledger(left).entries().tolist()
    assert total.class_counts(50_001)[1] == sum(count for row, count in expected.items() if row[1] == 1)
