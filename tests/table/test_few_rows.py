"""A few rows are read cell by cell, and must come out as they do by the column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twisard import OpenSetClassifier, Schema
from twisard.table import inputs

TRAINING = pd.DataFrame({"size": [1.5, 2.5] * 4, "kind": ["Aa", "aa", "b", "1"] * 2, "grade": [1, 2] * 4})
SCHEMA = Schema.infer(TRAINING, categorical=["grade"])
NUMBERS = (
    st.none() | st.floats() | st.integers(-(2**70), 2**70) | st.booleans() | st.sampled_from(["2", "n/a"])
)
CATEGORIES = NUMBERS | st.text(max_size=4) | st.sampled_from(["Aa", "AA", " b ", "1.0", "TRUE", "2024-01-31"])


def read(X):
    rows = SCHEMA.bind(X)
    return rows.block(0, 1), rows.block(0, len(rows)), rows.category_names()


@given(
    st.lists(
        st.fixed_dictionaries({"grade": CATEGORIES, "size": NUMBERS, "kind": CATEGORIES}),
        min_size=1,
        max_size=3,
    )
)
def test_cells_come_out_as_they_do_in_a_long_table(records):
    for form in (list, pd.DataFrame):
        (_, few, names), (_, many, all_names) = read(form(records)), read(form(records * 40))
        np.testing.assert_array_equal(few, many[: len(records)])
        assert names == all_names


def test_plain_rows_take_the_short_way_and_others_do_not():
    labels, _, rows = inputs.open_few(TRAINING[:1])
    assert labels == ("size", "kind", "grade") and rows == [[1.5, "Aa", 1]]
    assert inputs.read_few([[1, None, True]], range(3), {}).block(0, 1).tolist()[0][::2] == [1, 1]
    assert inputs.read_few([["1"]], [0], {}) is None and inputs.open_few([{"a": 1}, {"b": 1}]) is None


def test_a_category_in_single_precision_keeps_its_own_digits():
    frame = TRAINING.assign(grade=np.float32(0.1))
    assert read(frame[:1])[0].tolist() == read(pd.concat([frame] * 9))[0].tolist()


def test_one_dict_is_one_row():
    model = OpenSetClassifier(categorical=["grade"]).fit(TRAINING, ["x", "y"] * 4)
    for row in TRAINING.to_dict("records"):
        assert model.predict(row).tolist() == model.predict(pd.DataFrame([row] * 40))[:1].tolist()
    assert len(model.predict({"size": "1.5", "kind": None, "grade": 1})) == 1
    with pytest.raises(ValueError, match="no column named 'kind'"):
        model.predict({"size": 1.5, "grade": 1})
    with pytest.raises(ValueError, match="2D"):
        model.predict(TRAINING.to_dict("list"))
