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
    with pytest.warns(ColumnsLeftOutWarning, match=r"'c' \(only moves on\)"):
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


def test_what_may_be_either_is_used_as_far_as_it_has_got(tmp_path):
    X = pd.DataFrame({"level": np.sort(RANDOM.random(800)), "noise": RANDOM.normal(size=800)})
    OpenSetClassifier().fit(X, X.level > 0.5).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.summary()["may_move_on"] == ["level"]
    decision = model.decide(pd.DataFrame({"level": [0.2, 0.8, 7, -7], "noise": 0.0}))
    assert decision.nearest[:2].tolist() == [False, True]
    assert decision.accepted.tolist() == [True, True, True, False]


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
