"""Columns that only move on, and the sorted measurements that look like them."""

import numpy as np
import pandas as pd
import pytest

from twisard import ColumnsLeftOutWarning, NoveltyDetector, OpenSetClassifier, TWiSARD, load

pytestmark = pytest.mark.filterwarnings("ignore::twisard.ColumnsLeftOutWarning")

N = np.arange(3000)
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=3000)
PETS = pd.DataFrame({"weight": RANDOM.normal(8 + 6 * Y), "height": RANDOM.normal(25 + 20 * Y, 3)})
MOVING = {
    "odometer": np.cumsum(N % 7 + 1),
    "clock": 1.7e9 + 60 * N,
    "countdown": 1e4 - N / 3,
    "arrivals": np.cumsum(RANDOM.exponential(size=3000)),
    "a little out of order": N + RANDOM.normal(0, 20, 3000),
    "compound growth": 1.001**N,
    "seasons": 2015 + N // 500,
    "periods": [f"{2020 + i // 1200}-{i // 100 % 12 + 1:02d}" for i in N],
    "runs": [f"B{i // 400}" for i in N],
    "with gaps": np.where(N % 9, N * 0.5, np.nan),
}


def rejected(model, X):
    return np.mean(~model.decide(X).accepted)


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
@pytest.mark.parametrize("name", MOVING)
def test_tomorrows_rows_are_still_known_under_any_name(kind, name):
    X = PETS.assign(c=MOVING[name])
    model = kind().fit(X[:1500], Y[:1500])
    assert "c" in {*model.schema_.left_out, *model.schema_.usable}
    assert rejected(model, X[1500:]) < 0.08
    assert rejected(model, X[1500:].assign(weight=25)) > 0.95


def test_it_is_said_and_can_be_overruled():
    X = PETS.assign(c=MOVING["countdown"])
    with pytest.warns(ColumnsLeftOutWarning, match=r"'c' \(grows with time, like a counter\)"):
        OpenSetClassifier().fit(X, Y)
    assert "c" in OpenSetClassifier(keep=["c"]).fit(X, Y).schema_.columns
    assert "c" in TWiSARD().fit(X, Y).schema_.columns  # The paper's model takes what it is given.


def test_in_an_array_and_in_a_stream():
    X, streamed = PETS.assign(c=MOVING["clock"]).to_numpy(), NoveltyDetector()
    for rows in np.split(X[:600], 120):
        streamed.partial_fit(rows)
    assert rejected(streamed, X[600:]) < 0.09
    assert rejected(NoveltyDetector().fit(X[:600]), X[600:]) < 0.09


@pytest.mark.parametrize("values", [np.full(3000, 2024), 2020 + RANDOM.integers(4, size=3000)])
def test_a_year_moves_on_although_the_file_does_not_show_it(values):
    model = OpenSetClassifier().fit(PETS.assign(Year=values)[:1500], Y[:1500])
    assert rejected(model, PETS.assign(Year=2025)[1500:]) < 0.08


@pytest.mark.parametrize("ascending", [True, False])
def test_a_file_sorted_by_a_measurement_keeps_it(ascending):
    X = PETS.assign(height=RANDOM.normal(30, 3, 3000))
    train = X[:800].sort_values("weight", ascending=ascending)
    model = OpenSetClassifier().fit(train, Y[train.index])
    assert model.score(X[800:], Y[800:]) > 0.9
    assert rejected(model, X[:5].assign(weight=[-20, -5, 30, 50, 500])) == 1


def test_an_even_measurement_that_the_file_is_sorted_by_is_still_a_measurement():
    X = pd.DataFrame({"level": np.sort(RANDOM.random(800)), "noise": RANDOM.normal(size=800)})
    decision = (
        OpenSetClassifier()
        .fit(X, X.level > 0.5)
        .decide(pd.DataFrame({"level": [0.2, 0.8, 2, -1], "noise": 0.0}))
    )
    assert decision.nearest[:2].tolist() == [False, True]
    assert decision.accepted.tolist() == [True, True, False, False]


@pytest.mark.parametrize("kind", [OpenSetClassifier, NoveltyDetector])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("noise", [0.0005, 0.02, 0.13, 0.3])
def test_a_sensor_may_go_on_drifting_a_little_and_no_further(kind, direction, noise, tmp_path):
    drift = direction * N / 1000 + np.random.default_rng(1).normal(0, noise, 3000)
    X = PETS.assign(probe=60 + drift)
    with pytest.warns(ColumnsLeftOutWarning, match="'probe' keep changing in one direction"):
        kind().fit(X[:2000], Y[:2000]).save(tmp_path / "model")
    model, later = load(tmp_path / "model"), X[2000:2400]
    assert any("'probe' keep changing in one direction" in note for note in model.summary()["notes"])
    assert rejected(model, later) < 0.15
    for change in (8 * direction, -8 * direction, 1e6 * direction):
        assert rejected(model, later.assign(probe=later.probe + change)) > 0.95


@pytest.mark.parametrize("name", ["lot", "batch", "week", "year", "odometer", "time_of_flight", "c"])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize(("mean", "spread", "decimals"), [(500, 50, 2), (2000, 4, 0), (30, 3, 0)])
def test_no_name_and_no_order_leaves_a_measurement_unbounded(name, order, mean, spread, decimals):
    X = PETS.assign(**{name: np.random.default_rng(2).normal(mean, spread, 3000).round(decimals)})
    train = X[:1500].sort_values(name) if order == "sorted" else X[:1500]
    model = NoveltyDetector().fit(train)
    assert rejected(model, X[1500:]) < 0.09
    assert rejected(model, X[1500:].assign(**{name: mean + 12 * spread})) > 0.95


@pytest.mark.parametrize("name", ["fiscal_year", "Jahr", "x3"])
@pytest.mark.parametrize("step", [1, 5])
def test_years_are_known_by_their_values_in_any_order(name, step):
    X, order = PETS.assign(**{name: 1990 + step * (N // 400)}), RANDOM.permutation(1600)
    model = OpenSetClassifier().fit(X.iloc[order], Y[order])
    assert rejected(model, X[1600:]) < 0.08
    assert rejected(model, X[1600:].assign(weight=25)) > 0.95
    assert name in model.schema_.left_out or rejected(model, X[1600:].assign(**{name: 9999})) == 1


def test_a_new_category_is_unknown_in_a_file_that_is_sorted_by_it():
    X = PETS.assign(region=np.array(["east", "north", "south"])[N // 1000])
    model = NoveltyDetector().fit(X)
    assert not model.schema_.left_out and not model.schema_.usable


def test_a_column_that_only_names_the_class_of_a_sorted_file_is_kept():
    order = np.argsort(Y[:600])
    X = PETS.assign(legs=2 + 2 * Y, coat=np.where(Y, "fur", "down")).iloc[order]
    schema = OpenSetClassifier().fit(X, Y[order]).schema_
    assert not schema.left_out and not schema.usable


@pytest.mark.parametrize("as_array", [False, True])
def test_a_column_that_was_empty_in_training_is_left_out(as_array):
    train, new = PETS.assign(pressure=np.nan)[:1500], PETS.assign(pressure=1013.0)[1500:]
    model = OpenSetClassifier().fit(train.to_numpy() if as_array else train, Y[:1500])
    assert list(model.schema_.left_out.values()) == ["empty"]
    assert rejected(model, new.to_numpy() if as_array else new) < 0.08


@pytest.mark.parametrize("n_kinds", [2, 3, 5])
def test_kinds_of_rows_that_come_in_turn_are_no_trend(n_kinds):
    X = PETS.assign(size=10.0 * (N * n_kinds // 3000) + np.random.default_rng(3).normal(size=3000))
    model = NoveltyDetector().fit(X)
    assert not model.schema_.usable and rejected(model, X[:100].assign(size=10.0 * n_kinds)) == 1


def test_a_class_that_was_recorded_in_one_year_is_still_known_in_the_next():
    order = np.concatenate([np.flatnonzero(label == Y)[:1400] for label in (0, 1)])
    X, y = PETS.iloc[order].assign(year=2016 + (N[:2800] // 700) % 2), Y[order]
    model = OpenSetClassifier().fit(X[:2100], y[:2100])
    assert rejected(model, X[2100:]) < 0.08 and rejected(model, X[2100:].assign(weight=25)) > 0.95
