"""Train and test models on a sample, round by round."""

import warnings
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone

from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.evaluation.baselines import Baseline
from twisard.evaluation.splitters import ClassKFold, Split, hold_out_rows
from twisard.evaluation.subset import NON_TARGETED, Subset
from twisard.model.default.rates import ClassRateWarning
from twisard.model.kin.folds import FOLDS
from twisard.table.rows import ArrayRows
from twisard.table.schema import Bound

FULL_ROUNDS = 3
MOST_HIDING_ROUNDS = 10
TEST_SIZE = 0.3

Method = OpenSetClassifier | NoveltyDetector | Baseline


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
    accepted
        At the model's own rates.
    """

    truth: np.ndarray
    nearest: np.ndarray
    known: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray

    def where(self, mask: np.ndarray) -> "Answers":
        """The answers for some of the rows."""
        return Answers(*(column[mask] for column in self))


def pooled(rounds: list[Answers]) -> Answers:
    """The answers of several rounds as one."""
    return Answers(*(np.concatenate(columns) for columns in zip(*rounds, strict=True)))


def full_splits(sample: Subset, rng: np.random.RandomState) -> list[Split]:
    """Splits with every class in training, as it would be in use."""
    if sample.kin is not None:
        return [_away_from_kin(sample, np.zeros(len(sample), bool), turn) for turn in range(FULL_ROUNDS)]
    numbers = np.unique(sample.codes, return_inverse=True)[1]
    masks = [hold_out_rows(numbers, sample.groups, TEST_SIZE, rng) for _ in range(FULL_ROUNDS)]
    splits = [(np.flatnonzero(~held_out), np.flatnonzero(held_out)) for held_out in masks]
    if not (splits := _with_groups_to_calibrate_on(sample, splits)):
        raise ValueError(
            "there are too few groups: some class needs rows in 3 groups or more, "
            "so that one can be tested on while two are left to calibrate on"
        )
    return splits


def hiding_splits(sample: Subset, n_classes: int, rng: np.random.RandomState) -> list[Split]:
    """Splits that hide each class once: singly, or several at a time where there are many."""
    if n_classes < 2:
        return []
    folds = ClassKFold(
        min(n_classes, MOST_HIDING_ROUNDS), test_size=TEST_SIZE, unknown_label=NON_TARGETED, random_state=rng
    )
    splits = list(folds.split(sample.cells, sample.codes, sample.groups))
    if sample.groups is not None:
        return _with_groups_to_calibrate_on(sample, splits)
    if sample.kin is not None:
        hidden = (~np.isin(sample.codes, sample.codes[train]) for train, _ in splits)
        return [_away_from_kin(sample, rows, turn % FULL_ROUNDS) for turn, rows in enumerate(hidden)]
    # Nothing trains on a hidden class, so all its rows can be tested, which steadies its figures.
    return [(train, np.setdiff1d(np.arange(len(sample)), train)) for train, _ in splits]


def _away_from_kin(sample: Subset, hidden: np.ndarray, turn: int) -> Split:
    """Test on one run of folds and on the ``hidden`` rows, and train on the rows with no kin there."""
    assert sample.kin is not None
    kin, size = sample.kin, round(TEST_SIZE * FOLDS)
    first = (FOLDS - size) * turn // (FULL_ROUNDS - 1)
    train = ~kin.touching(first, first + size)
    train |= ~np.isin(sample.codes, sample.codes[train])  # A class is unknown only where that is meant.
    test = (~train & (first <= kin.folds) & (kin.folds < first + size)) | hidden
    if not (test & kin.originals).any():
        raise ValueError("the rows of each class are all near copies of one row, so none can be tested on")
    return np.flatnonzero(train & ~hidden), np.flatnonzero(test & kin.originals)


def _with_groups_to_calibrate_on(sample: Subset, splits: list[Split]) -> list[Split]:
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


def play(prototype: Method, sample: Subset, split: Split) -> Answers:
    """Train a copy of ``prototype`` on one side of a split, and test it on the other."""
    train, test = (sample.take(rows) for rows in split)
    categorical, model = sample.schema.categorical, clone(prototype)
    X, new = cast(tuple[Any, Any], (train.cells, test.cells))
    if sample.schema.widths and not isinstance(model, Baseline):  # It must know which numbers are one vector.
        X, new = (Bound(sample.schema, ArrayRows(cells)) for cells in (X, new))
        model.keep = list(range(sample.schema.n_inputs))
    else:
        model.set_params(categorical=np.flatnonzero(categorical).tolist(), keep=np.ones_like(categorical))
    if not isinstance(model, NoveltyDetector):
        model.unknown_label = NON_TARGETED
    with warnings.catch_warnings():  # A round's classes are numbers, and some are hidden or thinned out.
        warnings.simplefilter("ignore", ClassRateWarning)
        decision = model.fit(X, train.codes, train.groups).decide(new)
    nearest = np.zeros_like(test.codes) if isinstance(model, NoveltyDetector) else decision.nearest
    known = np.isin(test.codes, train.codes) & (test.codes != NON_TARGETED)
    return Answers(test.codes, nearest, known, decision.score, decision.p_value, decision.accepted)
