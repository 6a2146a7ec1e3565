from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twisard.latent.cells import LATENT, latent_numbers, learn_cells, leave_one_out_accuracy

coded_rows = st.lists(
    st.tuples(st.tuples(st.integers(-2, 1), st.sampled_from([-300, 0, 256])), st.integers(0, 3)), min_size=1
)


def as_arrays(rows):
    return np.array([codes for codes, _ in rows]), np.array([label for _, label in rows])


@given(coded_rows)
def test_a_cell_belongs_to_its_most_frequent_class_and_an_empty_one_is_latent(rows):
    cells = learn_cells(*as_arrays(rows), stray_share=0)
    grid = list(product(range(-3, 3), [-300, -1, 0, 256, 2**53]))
    votes = [Counter(sorted(label for codes, label in rows if codes == cell)) for cell in grid]
    expected = [vote.most_common(1)[0][0] if vote else LATENT for vote in votes]
    assert cells.owners_of(np.array(grid)).tolist() == expected
    assert cells.in_order()


@pytest.mark.parametrize(
    ("share", "kept"), [(0.01, [0, 1, 2, 3, 4]), (0.02, [2, 3, 4]), (0.05, [3, 4]), (0.5, [3, 4])]
)
def test_a_class_gives_up_its_thinnest_cells(share, kept):
    codes = np.repeat(np.arange(5), [1, 1, 3, 95, 1])[:, None]
    assert learn_cells(codes, (codes[:, 0] == 4).astype(int), share).codes[:, 0].tolist() == kept


@given(coded_rows)
def test_leave_one_out_accuracy_equals_leaving_each_row_out(rows):
    right = 0
    for index, (cell, label) in enumerate(rows):
        others = rows[:index] + rows[index + 1 :]
        vote = Counter(other for codes, other in others if codes == cell)
        if label in [other for _, other in others]:
            right += vote.pop(label, 0) > max(vote.values(), default=0)
        else:
            right += not vote
    assert leave_one_out_accuracy(*as_arrays(rows)) == right / len(rows)


def test_latent_numbers_tell_cells_apart_near_and_far():
    assert latent_numbers(np.array([[0], [-1], [1], [-2]])).tolist() == [0, 1, 2, 3]
    numbers = latent_numbers(np.array(list(product([-(2**53), -9, -1, 0, 1, 2, 10**6], repeat=4))))
    assert len(set(numbers.tolist())) == 7**4
    assert numbers.min() == 0
    assert numbers.max() < 2**48
