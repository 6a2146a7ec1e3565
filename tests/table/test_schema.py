import itertools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from twisard import ColumnsLeftOutWarning, Schema
from twisard.storage.header import export_schema, restore_schema
from twisard.table.cells import category_code
from twisard.table.rows import FAR

CELLS = {
    "length": [1.5, None, 3.0, 4.5],
    "count": [1, 2, None, 2],
    "ok": [True, False, None, True],
    "colour": ["red", None, "NA", "red"],
}
RED, NA = category_code("red"), category_code("na")
EXPECTED = [[1.5, 1, 1, RED], [np.nan, 2, 0, np.nan], [3, np.nan, np.nan, NA], [4.5, 2, 1, RED]]
ROWS = [list(row) for row in zip(*CELLS.values(), strict=True)]

CONTAINERS = {
    "pandas": lambda: pd.DataFrame(CELLS),
    "pandas nullable": lambda: pd.DataFrame(CELLS).convert_dtypes(),
    "pandas arrow": lambda: pd.DataFrame(CELLS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda: pd.DataFrame(CELLS).astype({"colour": "category"}),
    "pandas objects": lambda: pd.DataFrame(CELLS, dtype=object),
    "polars": lambda: pl.DataFrame(CELLS),
    "polars categorical": lambda: pl.DataFrame(CELLS).cast({"colour": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(CELLS).cast({"colour": pl.Enum(["blue", "red", "NA"])}),
    "object array": lambda: np.array(ROWS, dtype=object),
    "text array": lambda: np.array([["" if cell is None else str(cell) for cell in row] for row in ROWS]),
    "lists": lambda: ROWS,
    "dicts": lambda: [dict(zip(CELLS, row, strict=True)) for row in ROWS],
    "dicts with no key for a gap": lambda: [
        {name: cell for name, cell in zip(CELLS, row, strict=True) if cell is not None} for row in ROWS
    ],
}


def values(schema, X):
    rows = schema.bind(X)
    return rows.block(0, len(rows))


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_numbers(name):
    X = CONTAINERS[name]()
    schema = Schema.infer(X)
    assert schema.categorical.tolist() == [False, False, False, True]
    np.testing.assert_array_equal(values(schema, X), EXPECTED)
    np.testing.assert_array_equal(values(Schema.infer(pd.DataFrame(CELLS)), X), EXPECTED)
    assert schema.bind(X).category_names() == {RED: "red", NA: "NA"}
    assert schema.bind(X).block(1, 3).flags.c_contiguous


@pytest.mark.parametrize(
    "convert", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, np.asfortranarray, pd.DataFrame]
)
def test_matrices_with_a_declared_category(convert):
    X = np.array([[0, 7.0, 1], [2, 0, 0], [0, 7, 3]])
    schema = Schema.infer(convert(X), categorical=[1])
    seven, zero = category_code("7"), category_code("0")
    assert values(schema, convert(X)).tolist() == [[0, seven, 1], [2, zero, 0], [0, seven, 3]]
    assert schema.bind(convert(X)).category_names() == {seven: "7", zero: "0"}
    np.testing.assert_array_equal(values(Schema.infer(convert(X)), convert(X)), X)


def test_a_numeric_array_is_not_copied():
    X = np.arange(60, dtype=np.uint8).reshape(30, 2)
    block = Schema.infer(X).bind(X).block(3, 9)
    assert np.shares_memory(block, X) and block.dtype == np.uint8


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, ">f8"])
def test_types_that_kernels_cannot_read_are_converted(dtype):
    X = np.array([[0.5, 2]], dtype=dtype)
    block = values(Schema.infer(X), X)
    assert block.tolist() == [[0.5, 2]] and block.dtype in (np.float32, np.float64)


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1, -999], [2, 3]], -999)
    np.testing.assert_array_equal(values(Schema.infer(X), X), [[1, np.nan], [2, 3]])


def test_category_codes():
    assert category_code(1) == category_code(1.0) == category_code("1") == category_code("1.0")
    assert len({category_code(text) for text in ("007", "07", "7", "1.1", "1.10", "a", "A")}) == 7
    assert category_code("caf\u00e9") == category_code("cafe\u0301")
    assert category_code("red") == int.from_bytes(bytes.fromhex("ba8e1824c194"), "little")  # b2sum -l 48


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(CELLS)
    schema = Schema.infer(frame)
    other = frame[frame.columns[::-1]].assign(extra=[[1]] * 4).rename(columns={"count": " COUNT"})
    np.testing.assert_array_equal(values(schema, other), EXPECTED)
    with pytest.raises(ValueError, match="no column named 'colour'; did you mean 'color'"):
        schema.bind(frame.rename(columns={"colour": "color"}))


def test_a_column_does_not_stand_in_for_its_twin_in_another_case():
    schema = Schema.infer(pd.DataFrame({"x": [1.5], "X": [2.5]}))
    with pytest.raises(ValueError, match="no column named 'X'"):
        schema.bind(pd.DataFrame({"x": [1.5]}))


def test_left_out_columns_warn_once_and_may_be_absent_or_kept():
    frame = pd.DataFrame({"id": range(100, 130), "when": pd.date_range("1970-01-02", periods=30), "x": 0.5})
    with pytest.warns(ColumnsLeftOutWarning, match=r"'id' \(ID\), 'when' \(timestamp\)") as caught:
        schema = Schema.infer(frame)
    assert len(caught) == 1
    assert values(schema, frame[["x"]]).shape == (30, 1)
    kept = Schema.infer(frame, keep=["id", "when"])
    assert values(kept, frame)[1].tolist() == [101, 2 * 86400, 0.5]
    np.testing.assert_array_equal(values(kept, frame.astype({"when": str})), values(kept, frame))
    with pytest.raises(ValueError, match="no column is left"):
        Schema.infer(frame[["id", "when"]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        (np.ones((0, 2)), ValueError, r"0 sample\(s\)"),
        (np.ones((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required"),
        (np.ones((2, 2), dtype=complex), ValueError, "Complex data not supported"),
        (np.ones((2, 3)), ValueError, r"X has 3 features, but \w+ is expecting 2 features as input"),
        (np.array([[{}, 1], [1, 2]]), TypeError, "argument must be .* string.* number"),
        (scipy.sparse.coo_array((2, 10**9)), ValueError, "past the limit"),
        (np.array([[object(), 1], [1, 2]]), TypeError, "string or a number, not object"),
        ([[1, 2], [3, "oops"]], ValueError, "column 'x1', row 1 .* 'oops' is not a number"),
    ],
)
def test_bad_input(X, error, message):
    with pytest.raises(error, match=message):
        Schema.infer(np.ones((2, 2))).bind(X)


@pytest.mark.parametrize("selection", [["colur"], [9], [1.5]])
def test_bad_selection(selection):
    with pytest.raises(ValueError, match="categorical"):
        Schema.infer(pd.DataFrame(CELLS), categorical=selection)


def test_repeated_names_are_numbered_and_matched_again():
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a.1", "a", "b"])
    schema = Schema.infer(frame)
    assert schema.columns == ("a", "a.1", "a.2", "b")
    for other in (frame, frame.iloc[:, [3, 1, 0, 2]], frame.set_axis(schema.columns, axis=1).iloc[:, ::-1]):
        assert values(schema, other).tolist() == [[1, 2, 3, 4]]
    with pytest.raises(ValueError, match="2 columns are named 'b'"):
        schema.bind(frame.iloc[:, [0, 1, 2, 3, 3]])


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [10, 20, 30]])
def test_whole_number_names_are_names(labels):
    frame = pd.DataFrame([[1.5, 2.5, 3.5]], columns=labels)
    schema = restore_schema(export_schema(Schema.infer(frame)))
    for order in itertools.permutations(labels):
        assert values(schema, frame[list(order)]).tolist() == [[1.5, 2.5, 3.5]]
    assert values(schema, frame.to_numpy()).tolist() == [[1.5, 2.5, 3.5]]
    with pytest.raises(ValueError, match=f"no column named '{labels[0]}'"):
        schema.bind(frame.rename(columns={labels[0]: 7}))


def test_columns_that_nobody_named_are_matched_by_position():
    bare, named = pd.DataFrame([[1.5, 2.5]]), pd.DataFrame({"b": [1.5], "a": [2.5]})
    for trained, given_ in [(bare, named), (named, bare), (bare.to_numpy(), bare.set_axis([1, 0], axis=1))]:
        assert values(Schema.infer(trained), given_).tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, object, str])
def test_an_infinity_is_a_gap_where_training_had_one_and_else_far_away(dtype):
    schema = Schema.infer(pd.DataFrame({"rate": [1.5, np.inf], "size": [1.5, 2.5]}).astype(dtype))
    new = pd.DataFrame({"rate": [-np.inf, 2], "size": [2, -np.inf]}).astype(dtype)
    np.testing.assert_array_equal(
        values(restore_schema(export_schema(schema)), new), [[np.nan, 2], [2, -FAR]]
    )


def test_round_trips():
    schema = Schema.infer(pd.DataFrame(CELLS), categorical="count")
    assert restore_schema(json.loads(json.dumps(export_schema(schema)))) == schema
    assert pickle.loads(pickle.dumps(schema)) == schema != Schema.infer(pd.DataFrame(CELLS))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.sampled_from(["names", "n_inputs", "kinds", "left_out", "numbered", "cased", "infinite"]), JSON)
def test_a_tampered_schema_is_refused_or_consistent(key, value):
    try:
        schema = restore_schema(export_schema(Schema.infer(pd.DataFrame(CELLS))) | {key: value})
    except ValueError:
        return
    assert values(schema, ROWS).shape == (4, len(schema.categorical))
