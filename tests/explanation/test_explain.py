from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD
from twisard.explanation.attribution import Residuals
from twisard.explanation.usual import Usual, show_values


def parcels(n_rows=400, seed=0):
    """Small and large parcels. The price follows the weight, and the colour means nothing."""
    random, large = np.random.default_rng(seed), np.arange(n_rows) % 2
    weight = random.normal(10 + 20 * large, 2)
    X = pd.DataFrame(
        {
            "colour": random.choice(["red", "blue"], n_rows),
            "weight": weight,
            "price": 100 * weight + random.normal(0, 10, n_rows),
            "height": random.normal(5 + 5 * large, 0.5),
            "van": np.where(large, "big", "small"),
            "width": random.normal(1 + large, 0.1),
        }
    )
    return X, np.where(large, "large", "small")


def small(**changes):
    usual = {"colour": "red", "weight": 10.0, "price": 1000.0, "height": 5.0, "van": "small", "width": 1.0}
    return pd.DataFrame([usual | changes])


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier().fit(*parcels())


@pytest.mark.parametrize("kind", [OpenSetClassifier, TWiSARD, NoveltyDetector])
def test_the_altered_column_comes_first(kind):
    changes = [{"height": 7.5}, {"width": 0.2}, {"colour": "green"}, {"price": -1e300}, {"weight": 1e308}]
    rows = pd.concat([small(**change) for change in changes])
    explanations = kind().fit(*parcels()).explain(rows)
    assert explanations.columns[:, 0].tolist() == [next(iter(change)) for change in changes]
    assert np.isfinite(explanations.to_frame()["score"]).all()
    assert "colour is 'green', usually " in str(explanations)


def test_verdicts_are_the_models_and_ranges_are_the_classes(model):
    X, y = parcels()
    rows = pd.concat([small(height=8.0), small()])
    (odd, plain), answer = model.explain(rows), model.recognize(rows)
    assert [odd[:3], plain[:3]] == [("small", answer.p_value[0], True), ("small", answer.p_value[1], False)]
    reason, heights = odd.reasons[0], X["height"][y == "small"]
    assert (reason.column, reason.value) == ("height", 8.0)
    assert [reason.usual.low, reason.usual.high] == pytest.approx(heights.quantile([0.05, 0.95]), abs=0.05)
    assert odd.lines()[1:] == [f"  height is 8, usually {reason.usual.low:.4g} to {reason.usual.high:.4g}"]
    assert str(plain) == f"recognised as 'small' (p-value {plain.p_value:.3g})"


@pytest.mark.parametrize(("weight", "price"), [(10.0, 1200.0), (7.5, 1250.0)])
def test_a_usual_value_that_does_not_go_with_the_rest_is_blamed_once(model, weight, price):
    [explanation] = model.explain(small(weight=weight, price=price))
    [reason] = explanation.main_reasons
    assert reason.usual.covers(reason.value) and "in rows like this" in str(reason)
    assert reason.expected == pytest.approx(
        {"price": 100 * weight, "weight": price / 100}[reason.column], rel=0.05
    )


def test_two_altered_columns_are_the_first_two(model):
    [explanation] = model.explain(small(height=2.0, van="bicycle"), n_columns=99)
    assert set(explanation.columns[:2]) == {"height", "van"}
    assert sorted(explanation.columns) == sorted(small())


def test_a_gap_is_blamed_only_when_it_counts(model):
    [one_gap] = model.explain(small(weight=np.nan, colour=None, height=8.0))
    assert [reason.column for reason in one_gap.main_reasons] == ["height"]
    [too_empty] = model.explain(small(weight=np.nan, price=np.nan, height=np.nan, width=np.nan))
    assert too_empty.rejected and [reason.value for reason in too_empty.reasons] == [None] * 3
    assert "weight is empty, usually " in str(too_empty)

    X, y = parcels()
    telling = OpenSetClassifier().fit(X.assign(toll=np.where(y == "large", X["height"], np.nan)), y)
    assert str(telling.explain(small(toll=10.0))[0].reasons[0]) == "toll is 10, usually empty"


def test_the_frame_has_a_line_for_each_reason_whatever_the_batch_or_input(model):
    rows = parcels(30, seed=1)[0]
    frame = model.explain(rows, 2).to_frame()
    assert frame[["row", "rank"]].to_numpy().tolist() == [[row, rank] for row in range(30) for rank in (1, 2)]
    assert frame["value"].tolist() == [rows.loc[line.row, line.column] for line in frame.itertuples()]
    alone = model.explain(pl.from_pandas(rows.iloc[[7], ::-1]), 2).to_frame()
    assert alone["column"].tolist() == frame["column"][14:16].tolist()
    assert alone["score"].tolist() == pytest.approx(frame["score"][14:16].tolist())
    assert str(model.explain(rows)).endswith("and 10 more")


@pytest.mark.parametrize("n_columns", [1, 1100])
def test_narrow_and_wide_arrays_with_a_class_of_one_row(n_columns):
    X = np.random.default_rng(0).normal(size=(61, n_columns))
    X[60] += 20
    rows = X[[0, 60]]
    rows[:, -1] += [-15, 15]
    explanations = OpenSetClassifier().fit(X, [0] * 60 + [1]).explain(rows)
    assert explanations.columns[:, 0].tolist() == [f"x{n_columns - 1}"] * 2


def test_categories_alone_and_times():
    X = pd.DataFrame({"a": ["x", "y"] * 30, "b": ["p", "q"] * 30})
    [explanation] = OpenSetClassifier().fit(X, X["a"]).explain(pd.DataFrame({"a": ["x"], "b": ["new"]}))
    assert str(explanation.reasons[0]).startswith("b is 'new', usually (not shown: the class has fewer")
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=100), "n": np.arange(100) % 3})
    [explanation] = NoveltyDetector(keep=["day"]).fit(days).explain(days[:1].assign(day=datetime(2031, 1, 1)))
    assert explanation.reasons[0].value == datetime(2031, 1, 1)
    assert explanation.reasons[0].usual.low == datetime(2020, 1, 6)


def test_it_follows_learning_and_forgetting():
    X, y = parcels()
    model = OpenSetClassifier().fit(X, y).partial_fit(X[y == "small"].assign(van="bike"), ["eco"] * 200)
    assert model.explain(small(van="bike"))[0].nearest == "eco"
    [explanation] = model.forget_class("eco").explain(small(van="bike"))
    assert str(explanation.reasons[0]) == "van is 'bike', usually 'small'"


def test_values_read_well():
    assert show_values(1234567.0, 0.123456, -0.0, None) == ["1234567", "0.1235", "0", "empty"]
    assert show_values(1000.01, 1000.02) == ["1000.01", "1000.02"]
    names = dict(enumerate("abcdefgh"))
    assert str(Usual.of(np.arange(8.0), "category", names)) == "'a' or 'b' or 'c' or 'd' among others"
    assert str(Usual.of(np.array([1, 1, np.nan]), "category", names)) == "'b', or empty"


def test_bad_calls_are_refused(model):
    with pytest.raises(NotFittedError):
        OpenSetClassifier().explain(small())
    with pytest.raises(ValueError, match="n_columns must be a whole number"):
        model.explain(small(), 0)
    with pytest.raises(ValueError, match="height"):
        model.explain(small().drop(columns="height"))


def test_leaving_columns_out_gives_the_marginal_normal_distribution():
    random = np.random.default_rng(0)
    covariance, ours, theirs = np.cov(random.normal(size=(5, 9))), *random.normal(size=(2, 3, 5))
    precision = np.linalg.inv(covariance)

    def cost(kept):
        steps = (ours[:, None] - theirs)[..., kept]
        return (steps @ np.linalg.inv(covariance[np.ix_(kept, kept)]) * steps).sum(axis=2) / 2

    residuals = Residuals(ours @ precision, theirs @ precision, precision)
    gained = sum(residuals.leave_out(np.full(3, column), np.ones(3, bool))[0] for column in (3, 0))
    assert gained == pytest.approx(cost([0, 1, 2, 3, 4]) - cost([1, 2, 4]))
    assert residuals.savings(np.tile(np.arange(3), (3, 1)))[..., 2] == pytest.approx(
        cost([1, 2, 4]) - cost([1, 4])
    )


@pytest.mark.parametrize("seconds", [-1e30, 1e30])
def test_a_time_beyond_the_calendar_is_outside_the_usual_times(seconds):
    usual = Usual.of_range(np.array([0.0, 86_400.0]), "time", 0.0)
    assert usual.covers(datetime(1970, 1, 1, 12)) and not usual.covers(seconds)
    assert Usual.of_range(np.sort([0.0, seconds]), "time", 0.0).covers(datetime(1970, 1, 1))
