"""Choosing a bounded sample of a table, and training and testing models on it round by round."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from twisard.encoding.encoder import scaled_channels
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.ram_model import fitted_model
from twisard.evaluation.baselines import Baseline
from twisard.evaluation.splitters import ClassKFold, Split, hold_out_rows
from twisard.model.calibration.discrete import are_discrete
from twisard.model.calibration.groups import FOLDS, Groups, find_groups
from twisard.model.calibration.p_values import rounded
from twisard.model.default.rates import ClassRateWarning
from twisard.model.default.scorer import PValueScorer
from twisard.model.planning.default import fit_columns
from twisard.model.recipe import Recipe
from twisard.table.rows import ArrayRows
from twisard.table.sampling import fingerprints, ranks_within
from twisard.table.schema import Bound, Schema

NON_TARGETED = -1
"""The class number of training rows that are labelled "unknown"."""
_FEWEST_ROWS_OF_A_CLASS = 10
"""A sample reserves up to this many rows for each class, so that small classes can still be tested."""
_FULL_ROUNDS = 3
"""The number of rounds that train on every class."""
MOST_HIDING_ROUNDS = 10
"""With more classes than this, each round hides several, which bounds the number of fits."""
TEST_SIZE = 0.3
"""The share of the rows, or of the groups, that a round tests on."""

Method = OpenSetClassifier | NoveltyDetector | Baseline


@dataclass(frozen=True)
class Subset:
    """Rows whose columns have been decided once, so that every round uses the same ones.

    Attributes
    ----------
    cells : array of shape (rows, columns)
        The rows as numbers.
    schema : Schema
        The columns that ``cells`` holds.
    codes : array of shape (rows,)
        Classes numbered from 0, or ``NON_TARGETED``.
    groups : array of shape (rows,) or None
        The number of each row's group.
    dependent : Groups or None
        Which rows are near copies or neighbours in time.
    matrix : sparse matrix or None
        The rows as they were given, if they are wide and sparse. Each round fits its own map to those.
    """

    cells: np.ndarray
    schema: Schema
    codes: np.ndarray
    groups: np.ndarray | None
    dependent: Groups | None = None
    matrix: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> "Subset":
        """The sample of just these rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Subset(
            self.cells[rows],
            self.schema,
            self.codes[rows],
            groups,
            self.dependent and self.dependent.select(rows),
            None if self.matrix is None else self.matrix[rows],
        )

    def with_dependent_rows(self) -> "Subset":
        """Drop repeated rows and find the dependent ones, as a default model does to calibrate.

        A sample with groups, or one whose rows are discrete and so repeat by chance, is returned as it is.
        """
        recipe, numbers = Recipe(), self.codes - NON_TARGETED
        pairs = np.column_stack([fingerprints(self.cells), numbers])
        _, firsts, copies = np.unique(pairs, axis=0, return_index=True, return_counts=True)
        cells, numbers = self.cells[firsts], numbers[firsts]
        if self.groups is not None or are_discrete(cells, copies, self.schema.categorical, recipe):
            return self
        first = slice(recipe.centroid_rows)
        channels, scaler = fit_columns(cells[first], numbers[first], self.schema, recipe)
        dependent = find_groups(
            cells, scaled_channels(cells, channels, scaler), numbers, firsts, channels, recipe
        )
        return replace(self.take(firsts), dependent=dependent).take(np.argsort(firsts))


class Answers(NamedTuple):
    """The answers of one trained model on its test rows. Each field but the last has shape (rows,).

    Attributes
    ----------
    truth, nearest : ndarray
        The number of the row's true class, and of the best known class.
    known : ndarray
        Whether the row's class was in training.
    score : ndarray
        The score, which is higher for a more familiar row.
    p_value : ndarray
        The p-value, or NaN for a model without a threshold.
    accepted : ndarray
        Whether the row is accepted at the model's own false rejection rates, with no bound on wrong answers.
    unsure : ndarray of shape (rows, bounds)
        Whether the row's confidence is too low for each bound on wrong answers that was tried.
    """

    truth: np.ndarray
    nearest: np.ndarray
    known: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray
    unsure: np.ndarray

    def where(self, mask: np.ndarray) -> "Answers":
        """The answers for some of the rows."""
        return Answers(*(column[mask] for column in self))


def choose_rows(codes: np.ndarray, most: int, rng: np.random.RandomState) -> np.ndarray:
    """Choose about ``most`` rows at random, in proportion to the classes, without losing a small class."""
    if len(codes) <= most:
        return np.arange(len(codes))
    _, numbers, counts = np.unique(codes, return_inverse=True, return_counts=True)
    reserved = np.minimum(counts, np.clip(most // len(counts), 2, _FEWEST_ROWS_OF_A_CLASS))
    spare = counts - reserved
    quota = reserved + spare * max(most - reserved.sum(), 0) // max(spare.sum(), 1)
    return np.flatnonzero(ranks_within(numbers, rng.permutation(len(numbers))) < quota[numbers])


def number_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups from 0."""
    if groups is None:
        return None
    names = np.asarray(groups, dtype=object)
    if names.shape != (n_rows,):
        raise ValueError(f"groups needs one value for each of {n_rows:,} rows, got shape {names.shape}")
    numbers, distinct = pd.factorize(names)
    if (numbers < 0).any():
        raise ValueError(f"{np.count_nonzero(numbers < 0):,} rows have no group")
    if len(distinct) < 3:
        raise ValueError(f"training on some groups and testing on others takes 3 groups, got {len(distinct)}")
    return numbers


def full_splits(sample: Subset, rng: np.random.RandomState) -> list[Split]:
    """Make the splits that have every class in training, as a deployed model would."""
    if sample.dependent is not None:
        return [
            _without_dependent_rows(sample, np.zeros(len(sample), bool), turn) for turn in range(_FULL_ROUNDS)
        ]
    numbers = np.unique(sample.codes, return_inverse=True)[1]
    masks = [hold_out_rows(numbers, sample.groups, TEST_SIZE, rng) for _ in range(_FULL_ROUNDS)]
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
    if sample.dependent is not None:
        hidden = (~np.isin(sample.codes, sample.codes[train]) for train, _ in splits)
        return [
            _without_dependent_rows(sample, rows, turn % _FULL_ROUNDS) for turn, rows in enumerate(hidden)
        ]
    # Nothing trains on a hidden class, so all its rows can be tested, which steadies its figures.
    return [(train, np.setdiff1d(np.arange(len(sample)), train)) for train, _ in splits]


def run_round(prototype: Method, sample: Subset, split: Split, bounds: Sequence[float] = ()) -> Answers:
    """Train a copy of ``prototype`` on one side of a split, and test it on the other.

    Each of the ``bounds`` on wrong answers gets its confidence from the model's own calibration.
    """
    train, test = (sample.take(rows) for rows in split)
    categorical, model = sample.schema.categorical, clone(prototype)
    X, new = cast(tuple[Any, Any], (train.cells, test.cells))
    if sample.matrix is not None:
        X, new = train.matrix, test.matrix
    # The model gets the schema with the rows, because it must know which columns form one embedding.
    elif sample.schema.widths and not isinstance(model, Baseline):
        X, new = (Bound(sample.schema, ArrayRows(cells)) for cells in (X, new))
        model.keep = list(range(sample.schema.n_inputs))
    else:
        model.set_params(categorical=np.flatnonzero(categorical).tolist(), keep=np.ones_like(categorical))
    if not isinstance(model, NoveltyDetector):
        model.unknown_label = NON_TARGETED
    # Warnings about class rates would mislead: here classes are numbers, and some are hidden or sampled.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ClassRateWarning)
        decision = model.fit(X, train.codes, train.groups).decide(new)
        least = _least_confidences(model, bounds) if isinstance(model, OpenSetClassifier) else []
    unsure = rounded(decision.confidence)[:, None] < rounded(np.array(least))
    nearest = np.zeros_like(test.codes) if isinstance(model, NoveltyDetector) else decision.nearest
    known = np.isin(test.codes, train.codes) & (test.codes != NON_TARGETED)
    return Answers(test.codes, nearest, known, decision.score, decision.p_value, decision.accepted, unsure)


def pool_answers(rounds: list[Answers]) -> Answers:
    """Concatenate the answers of several rounds."""
    return Answers(*(np.concatenate(columns) for columns in zip(*rounds, strict=True)))


def _least_confidences(model: OpenSetClassifier, bounds: Sequence[float]) -> list[float]:
    """The confidence that the model would ask of a row under each bound."""
    fitted = fitted_model(model)
    scorers = (cast(PValueScorer, fitted.scorer)._replace(max_error_rate=bound) for bound in bounds)
    # A bound that a round can't check or reach needs no warning, since what it gives is measured.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*max.error.rate")
        return [scorer.least_confidence(fitted.calibration, fitted.state) for scorer in scorers]


def _without_dependent_rows(sample: Subset, hidden: np.ndarray, turn: int) -> Split:
    """Test on some adjacent folds and the ``hidden`` rows, and train on rows independent of those folds."""
    assert sample.dependent is not None
    dependent, size = sample.dependent, round(TEST_SIZE * FOLDS)
    first = (FOLDS - size) * turn // (_FULL_ROUNDS - 1)
    train = ~dependent.touching(first, first + size)
    # A class that would have no training row keeps all its rows, so that it is not unknown by accident.
    train |= ~np.isin(sample.codes, sample.codes[train])
    test = (~train & (first <= dependent.folds) & (dependent.folds < first + size)) | hidden
    if not (test & dependent.originals).any():
        raise ValueError("the rows of each class are all near copies of one row, so none can be tested on")
    return np.flatnonzero(train & ~hidden), np.flatnonzero(test & dependent.originals)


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
