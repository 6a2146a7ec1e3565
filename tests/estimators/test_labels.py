import numpy as np
import pandas as pd
import polars as pl
import pytest

from twisard import TWiSARD, load
from twisard.thresholds import Optimal, Percentile

X = np.array([[0.0], [0.0], [1.0], [1.0]])
NEW = [[0.0], [1.0], [50.0]]


@pytest.mark.parametrize(
    ("y", "unknown_label", "answers"),
    [
        (np.array(list("aabb")), "auto", ["a", "b", "unknown"]),
        (pd.Series(list("aabb"), dtype="category"), "auto", ["a", "b", "unknown"]),
        (pl.Series(["007", "007", "07", "07"]), "auto", ["007", "07", "unknown"]),
        (np.array([0, 0, 255, 255], np.uint8), "auto", [0, 255, -1]),
        (np.array([False, False, True, True]), "auto", [0, 1, -1]),
        (np.array([1, 1, 2**64 - 1, 2**64 - 1], np.uint64), "auto", [1, 2**64 - 1, -1]),
        ([-1, -1, 1, 1], "auto", [-1, 1, -2]),
        ([2.0, 2.0, 3.0, 3.0], "auto", [2.0, 3.0, -1]),
        ([1, 1, 2, 2], "other", [1, 2, "other"]),
        (list("aabb"), 0, ["a", "b", 0]),
        (["a", "a", "unknown", "unknown"], "auto", ["a", "unknown", "unknown"]),
        ([7, 7, "unknown", "unknown"], "auto", [7, -1, -1]),
        ([7, 7, -1, -1], -1, [7, -1, -1]),
    ],
)
def test_answers_keep_the_labels_as_given(y, unknown_label, answers, tmp_path):
    model = TWiSARD(unknown_label=unknown_label).fit(X, y)
    model.save(tmp_path / "model")
    for twin in (model, load(tmp_path / "model")):
        assert twin.predict(NEW).tolist() == answers
        assert twin.unknown_label_ == answers[-1] and answers[-1] not in twin.classes_.tolist()
        assert twin.classes_.dtype.kind == model.classes_.dtype.kind


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "a", None, "b"], "row 2"),
        (["a", "a", np.nan, "b"], "row 2"),
        (pd.array([1, 1, None, 2]), "row 2"),
        ([1, 1, "b", "b"], "all text or all numbers"),
        ([0.5, 0.5, 1, 1], "continuous"),
        (["unknown"] * 4, "no class to learn"),
        ([1, 2], "X has 4 rows and y has 2"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        TWiSARD().fit(X, y)


def test_later_labels_widen_the_classes_but_keep_their_kind():
    model = TWiSARD().fit(X, list("bbcc")).partial_fit([[5.0]], ["a long name"])
    assert model.predict([[5.0], [0.0]]).tolist() == ["a long name", "b"]
    with pytest.raises(ValueError, match="all text or all numbers"):
        model.partial_fit([[6.0]], [3])


def test_a_row_that_matches_nothing_is_unknown_even_at_threshold_zero():
    model = TWiSARD(threshold=Percentile(0)).fit([[0.0], [1.0]], ["a", "b"])
    assert model.thresholds_.tolist() == [0, 0]
    assert model.predict(NEW).tolist() == ["a", "b", "unknown"]
    assert model.recognize(NEW).p_value[-1] == 0


def test_one_class_and_non_targeted_rows_give_an_optimal_threshold():
    random = np.random.default_rng(0)
    rows = np.vstack([random.normal(0, 1, (200, 3)), random.normal(4, 1, (200, 3))])
    labels = np.repeat(["ok", "unknown"], 200)
    model = TWiSARD(threshold=Optimal()).fit(rows[::2], labels[::2])
    assert model.classes_.tolist() == ["ok"] and model.matching(rows).shape == (400, 1)
    assert (model.predict(rows[1::2]) == labels[1::2]).mean() > 0.95
