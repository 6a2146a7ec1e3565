"""Answering between refreshes, beside a model that is refreshed whenever it is asked."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from benchmarks import refreshing
from twisard import Monitor, NoveltyDetector, OpenSetClassifier, load
from twisard.estimators.ram_model import fitted_model, fitted_state
from twisard.model.default.scorer import PValueScorer
from twisard.model.kept_rows import KeptRows

X, y = make_blobs(5000, 4, centers=5, cluster_std=2.5, random_state=1)
KNOWN = np.flatnonzero(y < 3)
FIRST, LATER = KNOWN[:600], KNOWN[600:]


@pytest.fixture(scope="module")
def fitted():
    return {kind: kind().fit(X[FIRST], y[FIRST]) for kind in (OpenSetClassifier, NoveltyDetector)}


@pytest.fixture(params=[OpenSetClassifier, NoveltyDetector])
def model(request, fitted):
    return copy.deepcopy(fitted[request.param])


@pytest.fixture
def refreshes(monkeypatch):
    """The number of rows that the model had at each calibration."""
    calibrate, sizes = PValueScorer.calibrate, []
    monkeypatch.setattr(
        PValueScorer,
        "calibrate",
        lambda self, state, *rest: sizes.append(state.n_rows) or calibrate(self, state, *rest),
    )
    return sizes


def typical(model, n_rows):
    """Later rows that are no sign of drift, from the classes in turn."""
    rows = LATER[model.decide(X[LATER]).p_value > 0.3]
    return np.column_stack([rows[y[rows] == label][:n_rows] for label in range(3)]).ravel()[:n_rows]


def has_label(model, at):
    decision = model.decide(X[[at]])
    return bool(decision.accepted[0] and (len(model.classes_) == 1 or decision.nearest[0] == y[at]))


def test_a_refresh_comes_when_a_twentieth_of_the_rows_have_changed(model, refreshes):
    for step, at in enumerate(typical(model, 33), 1):
        model.partial_fit(X[[at]], y[[at]]).predict(X[-1:])
        assert model.summary()["rows_since_refresh"] == step % 31
    assert refreshes == [631] and "last 2 rows" in " ".join(model.summary()["notes"])


def test_a_refresh_comes_for_a_class_that_is_new_or_has_grown_by_a_tenth(fitted, refreshes):
    model, young = copy.deepcopy(fitted[OpenSetClassifier]), X[y == 3][:21]
    model.partial_fit(young[:20], [3] * 20).predict(X[:1])
    for step in range(3):
        model.partial_fit(young[:20].mean(axis=0, keepdims=True) + step / 10, [3]).predict(X[:1])
    assert refreshes == [620, 623]


def test_a_refresh_comes_when_the_rows_drift(model, refreshes):
    p_values = model.decide(X[y == 4]).p_value
    for row in X[y == 4][(p_values > 0) & (p_values < 0.005)][:25]:
        model.partial_fit([row], [0]).predict(X[:1])
        if refreshes:
            break
    assert len(refreshes) == 1 and refreshes[0] > 608
    model.partial_fit(X[:1] * 1000, [0]).predict(X[:1])
    assert len(refreshes) == 2


def test_a_changed_row_is_answered_at_once_as_it_is_after_a_refresh(model, refreshes):
    hard, n_gained, n_lost = [at for at in LATER[:150] if not has_label(model, at)][:5], 0, 0
    for at in hard:
        model.partial_fit(X[[at]], y[[at]])
        assert has_label(model, at) or model.summary()["rows_since_refresh"] == 0
        n_gained += has_label(model, at)
    assert n_gained >= 3 and len(refreshes) < len(hard)
    fitted_model(model)  # Now the rest of the score has seen those rows too.
    for at in hard:
        had_label = has_label(model, at)
        model.forget(X[[at]], y[[at]])
        assert not has_label(model, at) or model.summary()["rows_since_refresh"] == 0
        n_lost += had_label and not has_label(model, at)
    assert n_lost >= 2


def test_a_row_that_the_counts_cannot_vouch_for_brings_a_refresh_when_it_is_asked_about(refreshes):
    rows = np.column_stack([X[KNOWN[:300]], np.zeros(300)])
    odd = [[*rows[0, :4], 1e-3]]  # It changes a constant column, which no count makes up for.
    model = NoveltyDetector().fit(rows).partial_fit(odd)
    model.predict(rows[:5])
    assert refreshes == [300]
    assert model.predict(odd).tolist() == [1] and refreshes == [300, 301]


def test_a_row_that_comes_and_goes_leaves_the_answers_as_they_were(model, refreshes):
    before, [at] = model.decide(X).score, typical(model, 1)
    assert not np.array_equal(model.partial_fit(X[[at]], y[[at]]).decide(X).score, before)
    assert np.array_equal(model.forget(X[[at]], y[[at]]).decide(X).score, before) and not refreshes


def test_files_depend_neither_on_the_order_of_updates_nor_on_predictions(model, tmp_path):
    def contents(model):
        model.export(tmp_path / "model.h"), model.save(tmp_path / "model")
        return [(tmp_path / name).read_bytes() for name in ("model", "model.state", "model.h")]

    other, rows = copy.deepcopy(model), typical(model, 36)
    for step, at in enumerate(rows):
        model.partial_fit(X[[at]], y[[at]]).predict(X[-1:])
        if step < 4:
            model.forget(X[FIRST[[step]]], y[FIRST[[step]]]).predict(X[-1:])
    other.forget(X[FIRST[:4]], y[FIRST[:4]]).partial_fit(X[rows[::-1]], y[rows[::-1]])
    assert model.summary()["rows_since_refresh"] > 0
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).decide(X[-99:]).score, model.decide(X[-99:]).score
    )
    assert contents(model) == contents(other)
    assert np.array_equal(load(tmp_path / "model").decide(X).p_value, model.decide(X).p_value)


def test_a_monitor_outlasts_the_saving_of_its_model(model, tmp_path):
    [at] = typical(model, 1)
    monitor = Monitor(model.partial_fit(X[[at]], y[[at]]))
    model.save(tmp_path / "model")
    assert not monitor.update(X[LATER[:50]]).drifted
    model.forget(X[[at]], y[[at]])
    with pytest.raises(ValueError, match="has changed"):
        monitor.update(X[:1])


@pytest.mark.parametrize("budget", [40, 55, 1000])
def test_the_sample_is_the_same_whenever_it_is_brought_up_to_date(budget, monkeypatch):
    monkeypatch.setattr(KeptRows, "budget", budget)
    random, held = np.random.default_rng(budget), list(range(100))
    lazy = NoveltyDetector().fit_encoding(X[:200]).partial_fit(X[held])
    eager = copy.deepcopy(lazy)
    for _ in range(150):
        is_forgotten = random.random() < 0.6 and len(held) > 20
        at = held.pop(random.integers(len(held))) if is_forgotten else int(random.integers(130))
        held += [at] * (not is_forgotten)
        for each in (lazy, eager):
            (each.forget if is_forgotten else each.partial_fit)(X[[at]])
        fitted_state(eager).kept_rows  # noqa: B018
    ours, theirs = (vars(fitted_state(each).kept_rows) for each in (lazy, eager))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours)
    assert np.array_equal(lazy.matching(X[:200]), lazy.blank().partial_fit(X[held]).matching(X[:200]))


def test_a_pickle_has_nothing_of_a_forgotten_row():
    table = pd.DataFrame({"size": X[:100, 0], "kind": ["a", "b"] * 50})
    secret = {"size": 0.123456789, "kind": "quackenbush"}
    model = NoveltyDetector().fit(table).partial_fit(secret)
    for is_there in (True, False):
        content = pickle.dumps(model)
        assert (b"quackenbush" in content, np.float64(secret["size"]).tobytes() in content) == (is_there,) * 2
        model = model.forget(secret) if is_there else model


@pytest.mark.parametrize(
    ("model", "stream"),
    [(OpenSetClassifier(), each) for each in ("sliding", "young")]
    + [(NoveltyDetector(), each) for each in ("growing", "rejected", "drifting")],
    ids=str,
)
def test_the_rate_and_the_catch_hold_throughout_a_stream(model, stream):
    found = refreshing.follow(clone(model), X, y, stream, 600, 40 if stream == "young" else 100, 6)
    assert found["behind"].max() > 0 and found["caught"].min() > 2 * model.false_reject_rate
    # A refresh itself moves these figures by a few points. Under drift the threshold lags as well.
    for name, widest in (("rejected", 0.1 if stream == "drifting" else 0.06), ("caught", 0.06)):
        gaps = found[name] - found[f"{name}, refreshed"]
        assert abs(gaps.mean()) < 0.02 and gaps.abs().max() < widest
    if stream not in ("young", "drifting"):  # With 200 calibration rows, the rate scatters by 1.5 points.
        assert found["rejected"].between(0.01, 0.095).all()
