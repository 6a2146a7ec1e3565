import uuid

import numpy as np
import pandas as pd
import pytest

from twisard import ColumnsLeftOutWarning, Schema

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

N = 300
RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=N)


def infer(name, column):
    return Schema.infer(pd.DataFrame({name: column, "other": 0.5}))


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("n", np.arange(N), "row number"),
        ("n", RANDOM.permutation(N) + 1.0, "row number"),
        ("Unnamed: 0", RANDOM.choice(10**4, N, replace=False), "row number"),
        ("X", np.flatnonzero(np.arange(N) % 7) + 1, "row number"),
        ("n", np.random.default_rng(1).choice(3 * N, N, replace=False) + 5000, "row number"),
        ("n", [None, *np.flatnonzero(np.arange(N) % 3)], "row number"),
        ("ticket", [f"PC {n}" if n % 4 == 0 else str(n) for n in range(1000, 1000 + N)], "ID"),
        ("customerId", RANDOM.choice(10**8, N, replace=False), "ID"),
        ("invoice_no", np.arange(N) * 3 + 7000, "ID"),
        ("id", [*map(str, range(N - 1)), "17b"], "ID"),
        ("token", [str(uuid.UUID(int=index * 7**40)) for index in range(N)], "ID"),
        ("ticket", [f"{index:05}" for index in range(N)], "ID"),
        ("address", [f"10.0.{index // 9}.{index % 9}" for index in range(N)], "ID"),
        ("when", DAYS, "timestamp"),
        ("when", DAYS.tz_localize("Asia/Tokyo"), "timestamp"),
        ("when", DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), "timestamp"),
        ("when", DAYS.strftime("%d.%m.%Y"), "timestamp"),
        ("when", DAYS[np.arange(N) % 5].strftime("%d %b %Y %H:%M"), "timestamp"),
        ("created_at", 1.7e9 + RANDOM.random(N) * 1e6, "timestamp"),
        ("order_date", 45000 + np.arange(N) // 3, "timestamp"),
        ("remark", [f"seen by the gate at post {index % 250}" for index in range(N)], "free text"),
        ("remark", [""] * N, "empty"),
    ],
)
def test_columns_that_only_identify_a_row_are_left_out(name, column, reason):
    assert infer(name, column).left_out == {name: reason}


@pytest.mark.parametrize(
    ("name", "column", "kind"),
    [
        ("depth", np.sort(RANDOM.random(N)), "number"),
        ("depth", np.linspace(0, N - 1, N) + 0.5, "number"),
        ("price", np.sort(RANDOM.choice(2000, N, replace=False)), "number"),
        ("platelet_number", RANDOM.choice(400_000, N, replace=False), "number"),
        ("reaction_time", np.sort(RANDOM.random(N)), "number"),
        ("index", RANDOM.random(N), "number"),
        ("bytes", RANDOM.integers(10**9, 2 * 10**9, N), "number"),
        ("lipid", RANDOM.choice(10**5, N, replace=False), "number"),
        ("wait", pd.to_timedelta(RANDOM.random(N), "s"), "number"),
        ("size", ["1.5", "NA", " 2", "?", ""] * 6, "number"),
        ("size", ["1.5", "05", "2"] * 10, "number"),
        ("town", [f"town {index // 2}" for index in range(N)], "category"),
        ("answer", ["I do not agree", "I agree very much"] * 20, "category"),
        ("code", ["007", "07", "7"] * 10, "category"),
        ("year", np.arange(1990, 2020), "number"),
        ("count", np.random.default_rng(1).integers(N, size=N), "number"),
        ("drive", ["4", "4", "4", "f", "r"] * 10, "category"),
        ("doors", ["2", "3", "4", "5more"] * 10, "category"),
        (
            "diagnosis",
            [*(f"{250 + n}.{n % 3}" for n in range(60)), "V45", "V57", "V58", "E885", "E888"] * 3,
            "category",
        ),
        (
            "stock",
            [*map(str, range(85100, 85160)), *(f"85123{letter}" for letter in "ABCDE")] * 3,
            "category",
        ),
        ("grade", pd.Categorical([1, 2, 3] * 10), "category"),
    ],
)
def test_measurements_and_repeating_categories_are_kept(name, column, kind):
    schema = infer(name, column)
    assert (schema.left_out, schema.kinds[0]) == ({}, kind)


def test_a_plain_array_keeps_every_column():
    assert Schema.infer(np.arange(N)[:, None] * [1, 2]).columns == ("x0", "x1")


@pytest.mark.parametrize(
    ("column", "word"),
    [
        (["1", "2", "oops", "4"], "oops"),
        ([*map(str, RANDOM.random(40)), *["<LOD"] * 60], "<LOD"),
        ([*map(str, RANDOM.random(200)), *["<LOD"] * 20], "<LOD"),
        ([*"12345" * 20, "3o"], "3o"),
        ([*map(str, range(2000)), "O5", "O6", "O7", "I2", "I3"], "O5"),
        ([*map(str, range(100)), *(f"{n}K" for n in range(1, 20))], "1K"),
        ([f"{index}.5 kg" for index in range(40)], "0.5 kg"),
        ([f"${index}" for index in range(40)], r"\$0"),
    ],
)
def test_numbers_among_words_are_never_retyped_silently(column, word):
    with pytest.raises(ValueError, match=f"column 'amount'.*'{word}' is not a number"):
        infer("amount", column)
    assert Schema.infer(pd.DataFrame({"amount": column}), categorical=["amount"]).kinds == ("category",)


@pytest.mark.parametrize(("numbers", "advised"), [(np.arange(40) / 7, False), (np.arange(200) % 20, True)])
def test_categories_are_advised_only_for_numbers_that_could_be_codes(numbers, advised):
    with pytest.raises(ValueError, match="make it a bare number or empty") as caught:
        infer("amount", [*map(str, numbers), "oops"])
    assert ("categorical" in str(caught.value)) == advised


def test_a_frame_with_no_names_loses_its_row_number():
    frame = pd.DataFrame(np.c_[np.flatnonzero(np.arange(N) % 5), np.linspace(0, 1, 240)])
    assert Schema.infer(frame).left_out == {"x0": "row number"}


def test_real_tables_load_as_they_are(data_dir):
    traffic = Schema.infer(pd.read_csv(data_dir / "nslkdd_test.csv.gz").drop(columns="label"))
    assert (traffic.left_out, traffic.categorical.sum()) == ({}, 3)
    languages = pd.read_csv(data_dir / "wals.csv.gz", keep_default_na=False, na_values=[""])
    assert Schema.infer(languages).left_out == {"label": "ID", "name": "ID"}


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__index_level_0__", "__null_dask_index__"])
def test_a_saved_index_is_left_out_even_where_it_restarts(name):
    frame = pd.DataFrame({name: np.arange(300) % 100, "size": np.linspace(0, 1, 300)})
    with pytest.warns(ColumnsLeftOutWarning):
        assert Schema.infer(frame).left_out == {name: "row number"}
