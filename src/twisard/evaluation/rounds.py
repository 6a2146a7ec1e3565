"""Train and test models on a sample, round by round."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_outlier_detector

from twisard.evaluation.sample import NON_TARGETED, Sample
from twisard.evaluation.splitters import ClassKFold, Split, hold_out_rows

FULL_ROUNDS = 3
MOST_HIDING_ROUNDS = 10
TEST_SIZE = 0.3


class Answers(NamedTuple):
    """What one trained model made of its test rows. Each is an array of shape (rows,).

    Attributes
    ----------
    truth, nearest
        Class numbers.
    known
        Whether the row's class was in training.
    score
        Higher is more familiar.
    p_value
        NaN for a model without a threshold.
    """

    truth: np.ndarray
    nearest: np.ndarray
    known: np.ndarray
    score: np.ndarray
    p_value: np.ndarray

    def where(self, mask: np.ndarray) -> "Answers":
        """The answers for some of the rows."""
        return Answers(*(column[mask] for column in self))


def pooled(rounds: list[Answers]) -> Answers:
    """The answers of several rounds as one."""
    return Answers(*(np.concatenate(columns) for columns in zip(*rounds, strict=True)))


def full_splits(sample: Sample, rng: np.random.RandomState) -> list[Split]:
    """Splits with every class in training, as it would be in use."""
    numbers = np.unique(sample.codes, return_inverse=True)[1]
    masks = [hold_out_rows(numbers, sample.groups, TEST_SIZE, rng) for _ in range(FULL_ROUNDS)]
    splits = [(np.flatnonzero(~held_out), np.flatnonzero(held_out)) for held_out in masks]
    if not (splits := _with_groups_to_calibrate_on(sample, splits)):
        raise ValueError(
            "there are too few groups: some class needs rows in 3 groups or more, "
            "so that one can be tested on while two are left to calibrate on"
        )
    return splits


def hiding_splits(sample: Sample, n_classes: int, rng: np.random.RandomState) -> list[Split]:
    """Splits that hide each class once: singly, or several at a time where there are many."""
    if n_classes < 2:
        return []
    folds = ClassKFold(
        min(n_classes, MOST_HIDING_ROUNDS), test_size=TEST_SIZE, unknown_label=NON_TARGETED, random_state=rng
    )
    splits = list(folds.split(sample.cells, sample.codes, sample.groups))
    if sample.groups is not None:
        return _with_groups_to_calibrate_on(sample, splits)
    # Nothing trains on a hidden class, so all its rows can be tested, which steadies its figures.
    return [(train, np.setdiff1d(np.arange(len(sample)), train)) for train, _ in splits]


def _with_groups_to_calibrate_on(sample: Sample, splits: list[Split]) -> list[Split]:
    """The splits that train on at least two groups of some class."""
    if sample.groups is None:
        return splits
    pairs = np.c_[sample.codes, sample.groups]
    usable = []
    for train, test in splits:
        classes = np.unique(pairs[train[sample.codes[train] != NON_TARGETED]], axis=0)[:, 0]
        if len(np.unique(classes)) < len(classes):
            usable.append((train, test))
    return usable


def play(prototype: Any, sample: Sample, split: Split) -> Answers:
    """Train a copy of ``prototype`` on one side of a split, and test it on the other."""
    train, test = (sample.take(rows) for rows in split)
    model = clone(prototype).set_params(categorical=np.flatnonzero(sample.categorical).tolist())
    grouping = {} if train.groups is None else {"groups": train.groups}
    if is_outlier_detector(model):
        model.fit(train.cells, **grouping)
        nearest, p_value = np.zeros_like(test.codes), model.p_values(test.cells)
        score = model.score_samples(test.cells)
    else:
        model.set_params(unknown_label=NON_TARGETED).fit(train.cells, train.codes, **grouping)
        if model.false_reject_rate is None:
            (nearest, score), p_value = model.rank(test.cells), np.full(len(test), np.nan)
        else:
            answer, score = model.recognize(test.cells), model.score_samples(test.cells)
            nearest, p_value = answer.nearest, answer.p_value
    known = np.isin(test.codes, train.codes) & (test.codes != NON_TARGETED)
    return Answers(test.codes, nearest, known, score, p_value)
