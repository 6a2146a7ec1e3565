"""A value's code depends on nothing else in its batch, file or frame library."""

import datetime
import decimal
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.io.reading import read_labelled
from twisard import OpenSetClassifier, load
from twisard.io.frames import Roles
from twisard.io.parts import ReadOptions
from twisard.io.tables import Table
from twisard.io.writers import write_table
from twisard.table.cells import category_code
from twisard.table.schema import Schema

SCHEMA = Schema.infer(pd.DataFrame({"v": ["a"], "other": [0.5]}), categorical=["v"])
MOMENTS = st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2100, 1, 1))
KINDS = {
    "bool": (st.booleans(), pa.bool_()),
    "int": (st.integers(-9, 10**14), pa.int64()),
    "long": (st.integers(2**53, 2**63 - 1), pa.int64()),
    "float32": (st.integers(-999, 999).map(lambda n: np.float32(n / 100)), pa.float32()),
    "float": (st.builds("{}e{}".format, st.integers(-99, 99), st.integers(-9, 12)).map(float), pa.float64()),
    "text": (st.text("abN07 é", min_size=1, max_size=4).filter(str.strip), pa.string()),
    "time": (
        MOMENTS.map(lambda time: time.replace(microsecond=0))
        | MOMENTS.map(lambda time: datetime.datetime(time.year, time.month, time.day)),
        pa.timestamp("us"),
    ),
}


def codes(X, schema=SCHEMA):
    rows = schema.bind(X)
    return rows.block(0, len(rows))[:, 0]


def alone(value):
    return np.nan if value is None else codes([{"v": value, "other": 0.5}])[0]


def file_codes(path):
    return codes(read_labelled(Table(path, ReadOptions(header=True)), Roles(categorical=["v"])).X)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12, derandomize=True)
@given(data=st.data())
def test_a_code_is_the_same_everywhere(tmp_path, kind, data):
    strategy, arrow_type = KINDS[kind]
    values = [data.draw(strategy), *data.draw(st.lists(strategy | st.none(), max_size=4))]
    table = pa.table({"v": pa.array(values, arrow_type), "other": [0.5] * len(values)})
    arrow = table.to_pandas(types_mapper=pd.ArrowDtype)
    nullable = arrow.assign(v=pd.array(values, "Float32" if kind == "float32" else None))
    frames = {
        "arrow": arrow,
        "nullable": nullable,
        "categorical": nullable.astype({"v": "category"}),
        "objects": arrow.assign(v=pd.Series(values, dtype=object)),
        "polars": pl.from_arrow(table),
        "lists": [[value, 0.5] for value in values],
    }
    if kind != "long":  # NumPy's floats and a sheet's numbers have too few digits
        frames["numpy"] = table.to_pandas()
    found = {name: codes(X) for name, X in frames.items()}
    writers = {
        "pandas.csv": lambda path: frames.get("numpy", nullable).to_csv(path, index=False),
        "polars.csv": frames["polars"].write_csv,
        "t.parquet": frames["polars"].write_parquet,
        "twisard.csv": lambda path: write_table(path, [table]),
        "twisard.xlsx": lambda path: write_table(path, [table]),
    }
    for name, write in writers.items():
        write(tmp_path / name)
        found[name] = file_codes(tmp_path / name)
    for name, each in found.items():
        np.testing.assert_array_equal(each, list(map(alone, values)), name)


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.one_of(*(strategy for strategy, _ in KINDS.values())), min_size=2, max_size=4))
def test_a_code_is_the_same_beside_values_of_other_types(values):
    frame = pd.DataFrame({"v": pd.Series(values, dtype=object), "other": 0.5})
    for X in (frame, [[value, 0.5] for value in values]):
        assert codes(X).tolist() == list(map(alone, values))


def test_a_masked_cell_changes_no_other():
    X = np.ma.masked_equal([[2**60 + 1, 1], [-1, 1]], -1)
    np.testing.assert_array_equal(codes(X), [alone(2**60 + 1), np.nan])


KEY = uuid.UUID(int=7**40)


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pd.cut([0.5, np.nan], [0, 1, 2]), "(0, 1]"),
        (pd.cut([0.5, np.nan], [0, 1.5, 2]), "(0, 1.5]"),
        (pd.arrays.IntervalArray.from_tuples([(0, 1), None]), "(0, 1]"),
        (pd.PeriodIndex(["2024-01", None], freq="M"), "2024-01"),
        (pd.Categorical(pd.PeriodIndex(["2024Q1", None], freq="Q")), "2024Q1"),
        ([KEY, None], str(KEY)),
        ([decimal.Decimal("1.50"), None], "1.5"),
        ([decimal.Decimal(10**20 + 1), None], str(10**20 + 1)),
        (pd.to_timedelta([90, None], "s"), "90"),
        ([datetime.time(12, 30), None], "12:30:00"),
        (pd.DatetimeIndex(["2024-01-31 12:00", None], tz="Europe/Paris"), "2024-01-31T11:00Z"),
    ],
)
def test_other_objects_are_known_by_their_text(tmp_path, column, text):
    frame = pd.DataFrame({"v": column, "other": 0.5})
    np.testing.assert_array_equal(codes(frame), [alone(text), np.nan])
    assert Schema.infer(frame, keep=["v"]).columns == ("v", "other")
    if isinstance(column, pd.Categorical):  # Arrow cannot write categories of pandas' own types
        frame["v"] = column.categories.array.take(column.codes, allow_fill=True)
    frame.to_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(file_codes(tmp_path / "t.parquet"), [alone(text), np.nan])


def test_polars_objects_are_not_known_by_their_address():
    frame = pl.DataFrame({"v": pl.Series([KEY], dtype=pl.Object), "other": [0.5]})
    assert codes(frame).tolist() == [alone(str(KEY))]


def test_letter_case_counts_only_where_training_had_several(tmp_path):
    train = pd.DataFrame({"v": ["north", "Straße", "mW", "MW"] * 10, "other": ["a", "A"] * 20})
    OpenSetClassifier().fit(train, ["x", "y"] * 20).save(tmp_path / "m")
    new = pd.DataFrame({"v": ["north", "NORTH", "Straße", "STRASSE", "mW", "MW", "Mw"], "other": "a"})
    schema = load(tmp_path / "m").schema_
    assert pd.factorize(codes(new, schema))[0].tolist() == [0, 0, 1, 1, 2, 3, 4]
    assert codes(new, replace(schema, cased=None)).tolist() == list(map(category_code, new["v"]))
