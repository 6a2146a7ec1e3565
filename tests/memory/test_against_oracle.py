"""The kernels, through the public estimators, against the literal WiSARD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, fbeta_score

from tests.oracle import LiteralWiSARD
from twisard import TWiSARD, WiSARD
from twisard.thresholds import Optimal, Percentile


@st.composite
def problems(draw, most_rows=150, classes=(1, 2, 5, 32, 33, 70, 900)):
    """Parameters, training rows with repeats, labels, and new rows of which some are out of range."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, n_columns = draw(st.integers(2, most_rows)), draw(st.sampled_from([1, 3, 16, 17, 40]))
    dtype = draw(st.sampled_from([np.float64, np.float32, np.uint8, np.int64, bool]))
    centres = random.uniform(20, 60, (4, n_columns))
    rows = centres[random.integers(4, size=n_rows + 30)] + random.normal(0, 2, (n_rows + 30, n_columns))
    rows[n_rows : n_rows + 15] *= random.choice([1, 1, 1, 0.2, 3], (15, n_columns))
    rows = rows > 40 if dtype is bool else rows.astype(dtype)
    parameters = {
        "n_rams": draw(st.integers(1, 9)),
        "address_bits": draw(st.sampled_from([1, 3, 8, 13, 32, 33, 64, 65, 130])),
        "resolution": draw(st.sampled_from([1, 2, 20, 255, 256, 1000])),
        "feature_range": draw(st.sampled_from([None, None, (30, 50), (0, 1)])),
    }
    labels = random.integers(draw(st.sampled_from(classes)), size=n_rows)
    return parameters, rows[random.integers(n_rows, size=n_rows)], labels, rows[n_rows - 2 :]


@given(problems())
def test_matching_is_the_literal_matching(problem):
    parameters, X, y, new = problem
    model = WiSARD(**parameters).fit(X, y)
    oracle = LiteralWiSARD(model).fit(X, y)
    assert model.matching(new).tolist() == [oracle.matching(row) for row in new]


@given(problems())
def test_bleaching_is_the_literal_bleaching(problem):
    parameters, X, y, new = problem
    model = WiSARD(**parameters).fit(X, y)
    oracle = LiteralWiSARD(model).fit(X, y)
    assert model.predict(new).tolist() == [oracle.predict_with_bleaching(row) for row in new]
    first_best = model.classes_[[np.argmax(oracle.matching(row)) for row in new]]
    assert (model.set_params(bleaching=False).predict(new) == first_best).all()


def really_left_out(model, X, y):
    """Each row's matching in each class, from a literal WiSARD trained on all the other rows."""
    scores = np.zeros((len(X), len(model.classes_)))
    for index in range(len(X)):
        oracle = LiteralWiSARD(model).fit(np.delete(X, index, axis=0), np.delete(y, index))
        scores[index, np.searchsorted(model.classes_, list(oracle.nodes))] = oracle.matching(X[index])
    return scores


@given(problems(most_rows=14, classes=(1, 2, 4)), st.sampled_from([0, 5, 10, 50, 100]))
def test_equation_6_is_really_leaving_each_row_out(problem, alpha):
    parameters, X, y, new = problem
    model = TWiSARD(**parameters, threshold=Percentile(alpha)).fit(X, y)
    scores = really_left_out(model, X, y)
    assert model.leave_one_out_matching(X, y).tolist() == scores.tolist()
    expected = [np.percentile(scores[y == label, place], alpha) for place, label in enumerate(model.classes_)]
    assert model.thresholds_ == pytest.approx(expected)

    matching = model.matching(new)
    best, nearest = matching.max(axis=1), matching.argmax(axis=1)
    accepted = (best >= np.array(expected)[nearest] - 1e-12) & (best > 0)
    assert (model.predict(new) == np.where(accepted, model.classes_[nearest], -1)).all()
    assert (model.score_samples(new) == best).all()


@pytest.mark.parametrize(
    ("rule", "metric"),
    [
        (Optimal(), lambda truth, guess: fbeta_score(truth, guess, beta=1)),
        (Optimal(beta=2.5), lambda truth, guess: fbeta_score(truth, guess, beta=2.5)),
        (Optimal(beta=0.4), lambda truth, guess: fbeta_score(truth, guess, beta=0.4)),
        (Optimal(metric=balanced_accuracy_score), balanced_accuracy_score),
    ],
)
def test_optimal_thresholds_are_algorithm_3(rule, metric):
    random = np.random.default_rng(0)
    y = random.integers(4, size=60)
    X = random.normal(y[:, None], 1, (60, 3))
    model = TWiSARD(12, 9, 10, threshold=rule, unknown_label=3).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    scores = really_left_out(TWiSARD(12, 9, 10).fit(X, y), X, y)
    for label in range(3):
        candidates = np.unique(scores[:, label])
        quality = np.round([metric(y == label, scores[:, label] >= t) for t in candidates], 12)
        assert model.thresholds_[label] == candidates[quality.argmax()]


def test_the_encoding_of_figure_1():
    """A class shows its mental image only from three distinct rows on, so the row gets two close ones."""
    rows = np.array([0.64, 0.27, 0.24, 0.76, 0.46, 0.22]) + np.array([[0], [1e-6], [2e-6]])
    model = WiSARD(12, 5, 10, feature_range=(0, 1)).fit(rows, ["x"] * 3)
    assert model.prototypes()[0] == pytest.approx([0.6, 0.3, 0.2, 0.8, 0.5, 0.2])


@pytest.mark.parametrize(("n_rams", "times"), [(12, {1}), (30, {2, 3}), (120, {10})])
def test_oversampling_uses_every_bit_equally_often(n_rams, times):
    _, channels, cuts, _ = WiSARD(n_rams, 5, 10).fit(np.eye(6), range(6))._state.plan.wiring
    uses = np.bincount(channels * 10 + cuts - 1, minlength=60)
    assert len(uses) == 60 and set(uses) == times


def test_prototypes_are_the_mental_images_of_binary_rows():
    random = np.random.default_rng(0)
    X, y = random.random((300, 40)) < 0.3, random.integers(3, size=300)
    expected = [X[y == label].mean(axis=0) for label in range(3)]
    assert WiSARD(resolution=1).fit(X, y).prototypes() == pytest.approx(np.array(expected))


def test_counts_too_large_for_a_word_stay_exact():
    X, y = np.zeros((140_000, 1)), np.arange(140_000) % 2
    model = WiSARD(3, 2, 2).fit(X, y).forget(X[:1], [0])
    assert model.predict(X[:1]).tolist() == [1]
    assert model.forget(X[:2], [1, 1]).predict(X[:1]).tolist() == [0]
    assert model.forget(X[:69_999], np.zeros(69_999, int)).classes_.tolist() == [1]


def test_thousands_of_classes_with_long_addresses_and_fine_resolution():
    random = np.random.default_rng(0)
    centres = random.uniform(size=(10_000, 12))
    X = np.repeat(centres, 2, axis=0) + random.normal(0, 0.001, (20_000, 12))
    model = TWiSARD(20, 100, 1000).fit(X, np.arange(20_000) // 2)
    assert (model.recognize(centres[::20]).nearest == np.arange(0, 10_000, 20)).all()


def test_tables_that_outgrow_their_heap_keep_every_count():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 5)), random.integers(2 + np.arange(3000) // 8)
    whole = WiSARD(6, 12, 30).fit(X, y)
    grown = whole.blank()
    for start in range(0, 3000, 30):
        grown.partial_fit(X[start : start + 30], y[start : start + 30])
    oracle = LiteralWiSARD(whole).fit(X[500:], y[500:])
    assert np.array_equal(grown.matching(X), whole.matching(X))
    for model in (grown, whole):
        assert model.forget(X[:500], y[:500]).matching(X[::60]).tolist() == [
            oracle.matching(x) for x in X[::60]
        ]
    for ours, theirs in zip(
        grown._state.memory.entries(grown._state.class_index.number_of_id),
        whole._state.memory.entries(whole._state.class_index.number_of_id),
        strict=True,
    ):
        assert np.array_equal(ours, theirs)
