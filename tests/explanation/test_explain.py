import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logsumexp, softmax
from sklearn.exceptions import NotFittedError

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD
from twisard.estimators import rejecting
from twisard.explanation.elimination import NEIGHBOURS, Mixture, Queries, leave_out_columns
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


@pytest.mark.parametrize(("n_centres", "is_diagonal"), [(3, False), (50, False), (50, True)])
def test_leaving_columns_out_gives_the_marginal_distribution(n_centres, is_diagonal):
    """Column 2 of six is a category, and the others are numbers. The last row has a gap in its last."""
    random, slots = np.random.default_rng(0), np.array([0, 1, 5, 2, 3, 4])
    covariance = np.cov(random.normal(size=(5, 9))) * (np.eye(5) if is_diagonal else 1)
    ours, theirs = 2 * random.normal(size=(8, 5)), random.normal(size=(n_centres, 5))
    symbols, their_symbols = (
        random.integers(3, size=(8, 1)) + 0.0,
        random.integers(3, size=(1, n_centres)) + 0.0,
    )
    precision, gaps = np.linalg.inv(covariance), np.arange(48).reshape(8, 6) == 46

    def costs(row, kept):
        numbers = sorted(kept - {5})
        steps = (ours[row] - theirs)[:, numbers]
        squares = (steps @ np.linalg.inv(covariance[np.ix_(numbers, numbers)]) * steps).sum(axis=1)
        return squares / 2 + (5 in kept) * np.where(symbols[row] == their_symbols[0], 0.2, 4.0)

    matrix = np.empty((0, 0)) if is_diagonal else precision
    mixture = Mixture(
        slots, np.array([5]), matrix, np.diag(precision).copy(), theirs @ precision, their_symbols
    )
    whole = np.array([costs(row, set(range(5))) for row in range(8)])
    rows = Queries(ours @ precision, whole, symbols, np.tile([0.2, 4.0], (8, 1, 1)), gaps, np.zeros(8, bool))
    columns, scores, excesses = leave_out_columns(mixture, rows, 4)
    assert 2 in columns
    for row in range(8):
        kept = set(np.flatnonzero(~gaps[row]).tolist())
        for slot, score, excess in zip(slots[columns[row]].tolist(), scores[row], excesses[row], strict=True):
            near = np.argsort(costs(row, kept))[:NEIGHBOURS]
            without = {each: logsumexp(-costs(row, kept - {each})[near]) for each in kept}
            assert slot == max(kept, key=without.get)
            assert score == pytest.approx(without[slot] - logsumexp(-costs(row, kept)[near]), abs=1e-4)
            kept.remove(slot)
            if slot == 5:
                assert np.isnan(excess)
                continue
            rest = sorted(kept - {5})
            slopes = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, slot])
            predicted = theirs[:, slot] + (ours[row] - theirs)[:, rest] @ slopes
            assert excess == pytest.approx(ours[row, slot] - softmax(-costs(row, kept)) @ predicted, abs=1e-4)


def test_explanations_after_a_change_are_those_of_a_model_that_never_explained():
    (X, y), rows = parcels(), parcels(10, seed=1)[0]
    used, unused = (OpenSetClassifier().fit(X, y) for _ in range(2))
    before, size = used.explain(rows).to_frame(), len(pickle.dumps(used))
    used.explain(rows.assign(height=1.0))
    assert len(pickle.dumps(used)) == size
    for model in (used, unused):
        model.partial_fit(X[:200].assign(height=X["height"] + 3), y[:200])
    pd.testing.assert_frame_equal(after := used.explain(rows).to_frame(), unused.explain(rows).to_frame())
    assert not after["score"].equals(before["score"])


def test_summaries_lag_with_the_calibration_but_never_behind_forgetting_or_growth(monkeypatch):
    (X, y), (more, labels), made = parcels(), parcels(60, seed=1), []
    model, summarize = TWiSARD().fit(X, y), rejecting.summarize
    monkeypatch.setattr(rejecting, "summarize", lambda state: made.append(state.n_rows) or summarize(state))

    def summarised():
        model.explain(small())
        return made[-1]

    assert summarised() == 400
    model.partial_fit(more[:2], labels[:2])
    assert summarised() == 402
    monkeypatch.setattr(TWiSARD, "_is_current", lambda *_: True)
    model.partial_fit(more[2:6], labels[2:6])
    assert summarised() == 402
    model.forget(more[:1], labels[:1]).partial_fit(more[6:7], labels[6:7])
    assert summarised() == 406
    model.partial_fit(more[7:], labels[7:])
    assert summarised() == 459
    model.partial_fit(more[:1], ["tiny"])
    assert summarised() == 460


@pytest.mark.parametrize("seconds", [-1e30, 1e30])
def test_a_time_beyond_the_calendar_is_outside_the_usual_times(seconds):
    usual = Usual.of_range(np.array([0.0, 86_400.0]), "time", 0.0)
    assert usual.covers(datetime(1970, 1, 1, 12)) and not usual.covers(seconds)
    assert Usual.of_range(np.sort([0.0, seconds]), "time", 0.0).covers(datetime(1970, 1, 1))
