"""The protocol of the quality benchmark: which rows each method trains on, and which it is tested on."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.datasets import Dataset

TABLES = (
    "har46",
    "har561",
    "letter",
    "pendigits",
    "satellite",
    "shuttle",
    "mnist",
    "nslkdd_train",
    "leaves_margin",
    "leaves_texture",
    "clinc150_minilm",
)
# Its publishers' test rows include out-of-scope ones, so no class has to be hidden.
OWN_SPLIT = ("clinc150_minilm",)
KNOWN_SHARE = 0.6
MOST_TRAINING_ROWS = 6_000
MOST_TEST_ROWS = 2_000
FEWEST_TO_SCORE = 50
ONE_CLASS_TARGETS = 3
ONE_CLASS_FEWEST_ROWS = 10


class Trial(NamedTuple):
    """Positions of the rows to train on and to test on."""

    train: np.ndarray
    test: np.ndarray


def split_rows(data: Dataset) -> Trial:
    """A table's one split. It is the same for every seed, so design work can avoid the test part."""
    if data.name in OWN_SPLIT:
        training = (data.extra["split"] == "train").to_numpy()
        return Trial(np.flatnonzero(training), np.flatnonzero(~training))
    classes, counts = np.unique(data.y, return_counts=True)
    rows = np.flatnonzero(np.isin(data.y, classes[counts > 1]))  # A class of one row can't be split.
    return Trial(*train_test_split(rows, test_size=0.3, stratify=data.y[rows], random_state=0))


def _at_most(count: int, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(rows)[:count])


def open_set_trial(data: Dataset, seed: int) -> Trial:
    """Train on 60% of the classes, and test on all of them."""
    split = split_rows(data)
    if data.name in OWN_SPLIT:
        return split
    rng = np.random.default_rng(seed)
    classes, fewest = np.unique(data.y), min(FEWEST_TO_SCORE, len(split.test) // 10)
    for _ in range(1_000):
        known = rng.permutation(classes)[: round(KNOWN_SHARE * len(classes))]
        train = _at_most(MOST_TRAINING_ROWS, split.train[np.isin(data.y[split.train], known)], rng)
        test = _at_most(MOST_TEST_ROWS, split.test, rng)
        n_known = np.count_nonzero(np.isin(data.y[test], data.y[train]))
        if min(n_known, len(test) - n_known) >= fewest:
            return Trial(train, test)
    raise ValueError(f"no draw of classes leaves {fewest} known and unknown test rows in {data.name}")


def few_examples_trial(data: Dataset, n_examples: int, seed: int) -> Trial:
    """Train on a few training rows of half of the classes, and test on all the published test rows."""
    rng, training = np.random.default_rng(seed), (data.extra["split"] == "train").to_numpy()
    classes = rng.permutation(np.unique(data.y[training]))
    chosen = [
        _at_most(n_examples, np.flatnonzero(training & (data.y == name)), rng)
        for name in classes[: len(classes) // 2]
    ]
    return Trial(np.concatenate(chosen), np.flatnonzero(~training))


def one_class_trials(data: Dataset, seed: int) -> list[Trial]:
    """Train on one class and test it against all the rest, for each of three classes.

    Up to a quarter of the test rows are the class's own, so that a rare class has some.
    """
    split = split_rows(data)
    rng = np.random.default_rng(seed)
    classes, counts = np.unique(data.y[split.train], return_counts=True)
    trials = []
    for target in rng.permutation(classes[counts >= ONE_CLASS_FEWEST_ROWS])[:ONE_CLASS_TARGETS]:
        train = _at_most(MOST_TRAINING_ROWS, split.train[data.y[split.train] == target], rng)
        is_own = data.y[split.test] == target
        own = _at_most(MOST_TEST_ROWS // 4, split.test[is_own], rng)
        others = _at_most(MOST_TEST_ROWS - len(own), split.test[~is_own], rng)
        trials.append(Trial(train, np.concatenate([own, others])))
    return trials
