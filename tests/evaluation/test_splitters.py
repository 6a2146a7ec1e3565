from itertools import combinations

import numpy as np
import pytest

from twisard.evaluation import ClassKFold, ClassShuffleSplit, ClusterHoldout

LABELS = np.repeat(list("abcdefghij"), 20)
ROWS = np.zeros((len(LABELS), 1))


def hidden(labels, train):
    return sorted(set(labels) - set(labels[train]))


def test_each_class_is_hidden_once_and_every_class_is_tested():
    splits = list(ClassKFold(4).split(ROWS, LABELS))
    assert sorted(label for train, _ in splits for label in hidden(LABELS, train)) == list("abcdefghij")
    for train, test in splits:
        assert not set(train) & set(test)
        assert set(np.unique(LABELS[test], return_counts=True)[1]) == {6}
        assert set(LABELS[test]) == set(LABELS)
        assert set(np.unique(LABELS[train], return_counts=True)[1]) == {14}


def test_shuffled_splits_repeat_with_a_seed_and_differ_from_each_other():
    first, second = (
        [hidden(LABELS, train) for train, _ in ClassShuffleSplit().split(ROWS, LABELS)] for _ in "12"
    )
    assert first == second
    assert [len(labels) for labels in first] == [4] * 5
    assert len({tuple(labels) for labels in first}) > 1


@pytest.mark.parametrize("groups", [np.arange(200) % 10, np.arange(200) // 10, np.arange(200) // 15])
def test_no_group_is_on_both_sides_and_only_hidden_classes_are_missing(groups):
    for train, test in ClassKFold(5).split(ROWS, LABELS, groups):
        assert not set(groups[train]) & set(groups[test])
        assert len(hidden(LABELS, train)) == 2


def test_groups_that_are_the_classes_are_refused():
    with pytest.raises(ValueError, match="only group of some class"):
        next(ClassKFold().split(ROWS, LABELS, LABELS))


def test_a_class_of_one_row_is_trained_on_and_is_tested_only_while_hidden():
    labels = np.array(["a"] * 5 + ["b"] * 5 + ["c"])
    sides = [(10 in train, 10 in test) for train, test in ClassKFold(3).split(labels, labels)]
    assert sorted(sides) == [(False, True), (True, False), (True, False)]


def test_non_targeted_rows_are_never_hidden():
    labels = np.repeat(["a", "b", "unknown"], 10)
    assert sorted(hidden(labels, train) for train, _ in ClassKFold(2).split(labels, labels)) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("splitter", "labels", "message"),
    [
        (ClassKFold(11), LABELS, "n_splits must be from 2 to the 10"),
        (ClassKFold(), np.zeros(200), "at least 2 classes"),
        (ClassKFold(), None, "needs the labels"),
        (ClassKFold(test_size=30), LABELS, "test_size"),
        (ClassShuffleSplit(known_share=1.0), LABELS, "known_share"),
        (ClusterHoldout("z"), LABELS, "no row has the normal_label"),
        (ClusterHoldout("a", 10), LABELS, "n_train_clusters"),
    ],
)
def test_impossible_splits_are_refused(splitter, labels, message):
    with pytest.raises(ValueError, match=message):
        next(splitter.split(ROWS, labels))


def test_algorithm_4_trains_on_every_combination_of_whole_clusters():
    kind = np.r_[np.repeat(np.arange(4), 6), np.full(10, -1)]
    rows = (100 * kind + np.random.default_rng(0).random(len(kind)))[:, None]
    labels = np.where(kind < 0, "normal", "faulty")
    chosen, normals = [], set()
    for train, test in ClusterHoldout("normal", 2, n_clusters=4).split(rows, labels):
        assert sorted([*train, *test]) == list(range(34))
        assert set(kind[train]) & set(kind[test]) == {-1}
        assert np.count_nonzero(kind[train] < 0) == 8
        chosen.append(tuple(sorted(set(kind[train]) - {-1})))
        normals.add(tuple(train[kind[train] < 0]))
    assert sorted(chosen) == list(combinations(range(4), 2))
    assert len(normals) > 1


@pytest.mark.parametrize(("s", "printed"), [(2, 4_500), (5, 25_200), (8, 4_500)])
def test_algorithm_4_makes_as_many_splits_as_table_2(s, printed):
    assert ClusterHoldout("normal", s, n_repeats=100).get_n_splits() == printed
