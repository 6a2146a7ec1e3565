"""Cross-validation that keeps whole classes, or whole clusters, out of training.

Ordinary cross-validation has no unknown rows, so it rewards a model that rejects nothing.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_array, check_consistent_length, check_random_state, check_scalar

from twisard.evaluation.metrics import class_positions
from twisard.table.sampling import ranks_within

Split = tuple[np.ndarray, np.ndarray]
"""The positions of the training rows and of the test rows."""


class _ClassSplitter(BaseCrossValidator):
    """Holds out rows of every class, then drops the hidden classes from the training side."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}
    n_splits: int
    test_size: float
    unknown_label: Any
    random_state: Any

    def _hidden_classes(self, classes: np.ndarray, rng: np.random.RandomState) -> list[np.ndarray]:
        raise NotImplementedError

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored. They are accepted for compatibility with scikit-learn.

        Returns
        -------
        int
            The number of splits that :meth:`split` yields.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Split the rows so that some classes occur only on the test side.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows. Only their number is used.
        y : array-like of shape (rows,)
            The label of each row. It is required.
        groups : array-like of shape (rows,), optional
            The group of each row. No group is on both sides of a split.

        Yields
        ------
        train, test : ndarray
            The positions of the training rows and of the test rows.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} needs the labels y")
        check_consistent_length(X, y, groups)
        check_scalar(self.n_splits, "n_splits", Integral, min_val=1)
        _check_share("test_size", self.test_size)
        rng = check_random_state(self.random_state)
        codes, labels = _codes(y)
        classes = np.flatnonzero(class_positions(labels, [self.unknown_label]) == 1)
        if len(classes) < 2:
            raise ValueError(f"hiding a class takes at least 2 classes, got {len(classes)}")
        for hidden in self._hidden_classes(classes, rng):
            held_out = hold_out_rows(codes, groups, self.test_size, rng)
            # A class of one row has none to spare while it is known, but can be tested while it is hidden.
            is_hidden = np.isin(codes, hidden)
            untested = is_hidden & ~np.isin(codes, codes[held_out])
            if groups is not None:
                group_codes = _codes(groups)[0]
                untested &= ~np.isin(group_codes, group_codes[~held_out & ~is_hidden])
            yield np.flatnonzero(~held_out & ~is_hidden), np.flatnonzero(held_out | untested)


class ClassKFold(_ClassSplitter):
    """Divide the classes into folds, and hide each fold from training in turn.

    Parameters
    ----------
    n_splits : int, default=3
        The number of folds, from 2 up to the number of classes, which hides one class at a time.
    test_size : float, default=0.3
        The share of each class's rows (or of the groups) to test on, drawn afresh for each split.
    unknown_label : label, default="unknown"
        The label of non-targeted rows. They are split like any others, and never count as a class to hide.
    random_state : int, RandomState or None, default=0
        Seeds the choice of hidden classes and of test rows.

    Examples
    --------
    >>> import numpy as np
    >>> from twisard.evaluation import ClassKFold
    >>> X, y = np.zeros((30, 2)), np.repeat([0, 1, 2], 10)
    >>> sorted(np.unique(y[train]).tolist() for train, test in ClassKFold(3).split(X, y))
    [[0, 1], [0, 2], [1, 2]]
    """

    def __init__(
        self,
        n_splits: int = 3,
        *,
        test_size: float = 0.3,
        unknown_label: Any = "unknown",
        random_state: Any = 0,
    ) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.unknown_label = unknown_label
        self.random_state = random_state

    def _hidden_classes(self, classes: np.ndarray, rng: np.random.RandomState) -> list[np.ndarray]:
        if not 2 <= self.n_splits <= len(classes):
            raise ValueError(f"n_splits must be from 2 to the {len(classes)} classes, got {self.n_splits}")
        return np.array_split(rng.permutation(classes), self.n_splits)


class ClassShuffleSplit(_ClassSplitter):
    """Draw the known classes afresh for each split, and hide the others from training.

    Parameters
    ----------
    n_splits : int, default=5
        The number of splits.
    known_share : float, default=0.6
        The share of classes to train on, rounded. At least one class is known and one hidden.
    test_size : float, default=0.3
        The share of each class's rows (or of the groups) to test on, drawn afresh for each split.
    unknown_label : label, default="unknown"
        The label of non-targeted rows. They are split like any others, and never count as a class to hide.
    random_state : int, RandomState or None, default=0
        Seeds the choice of hidden classes and of test rows.
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        known_share: float = 0.6,
        test_size: float = 0.3,
        unknown_label: Any = "unknown",
        random_state: Any = 0,
    ) -> None:
        self.n_splits = n_splits
        self.known_share = known_share
        self.test_size = test_size
        self.unknown_label = unknown_label
        self.random_state = random_state

    def _hidden_classes(self, classes: np.ndarray, rng: np.random.RandomState) -> list[np.ndarray]:
        _check_share("known_share", self.known_share)
        n_known = min(max(round(self.known_share * len(classes)), 1), len(classes) - 1)
        return [rng.permutation(classes)[n_known:] for _ in range(self.n_splits)]


class ClusterHoldout(BaseCrossValidator):
    """Algorithm 4 of Cardoso et al. (2017): train on only some kinds of abnormal row.

    k-means divides the abnormal rows into clusters. Each choice of ``n_train_clusters`` of them makes one
    split, together with a fresh random share of the normal rows. The test side is every other row.

    Parameters
    ----------
    normal_label : label
        The targeted class. Rows with any other label are clustered, on the columns as they are given.
    n_train_clusters : int, default=5
        How many clusters of abnormal rows to train on (the paper's s).
    n_clusters : int, default=10
        How many clusters k-means makes.
    train_size : float, default=0.8
        The share of normal rows to train on.
    n_repeats : int, default=1
        How often to run the whole algorithm, k-means included. The paper runs it 100 times.
    random_state : int, RandomState or None, default=0
        Seeds k-means and the choice of normal rows.
    """

    def __init__(
        self,
        normal_label: Any,
        n_train_clusters: int = 5,
        *,
        n_clusters: int = 10,
        train_size: float = 0.8,
        n_repeats: int = 1,
        random_state: Any = 0,
    ) -> None:
        self.normal_label = normal_label
        self.n_train_clusters = n_train_clusters
        self.n_clusters = n_clusters
        self.train_size = train_size
        self.n_repeats = n_repeats
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored. They are accepted for compatibility with scikit-learn.

        Returns
        -------
        int
            The number of splits that :meth:`split` yields.
        """
        return self.n_repeats * math.comb(self.n_clusters, self.n_train_clusters)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Split the rows so that some clusters of abnormal rows occur only on the test side.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows, which must be numeric and have no missing values.
        y : array-like of shape (rows,)
            The label of each row. It is required.
        groups : None
            Groups are not supported, and raise a ``ValueError``.

        Yields
        ------
        train, test : ndarray
            The positions of the training rows and of the test rows.
        """
        if y is None or groups is not None:
            raise ValueError("ClusterHoldout needs the labels y, and takes no groups")
        check_consistent_length(X, y)
        check_scalar(
            self.n_train_clusters, "n_train_clusters", Integral, min_val=1, max_val=self.n_clusters - 1
        )
        check_scalar(self.n_repeats, "n_repeats", Integral, min_val=1)
        _check_share("train_size", self.train_size)
        is_normal = class_positions(y, [self.normal_label]) == 0
        normal, abnormal = np.flatnonzero(is_normal), np.flatnonzero(~is_normal)
        if not len(normal):
            raise ValueError(f"no row has the normal_label {self.normal_label!r}")
        if len(abnormal) < self.n_clusters:
            raise ValueError(f"{len(abnormal)} abnormal rows cannot make n_clusters={self.n_clusters}")
        rows = check_array(X, accept_sparse="csr")[abnormal]
        rng = check_random_state(self.random_state)
        n_normal = max(1, round(self.train_size * len(normal)))
        for _ in range(self.n_repeats):
            clusters = KMeans(self.n_clusters, n_init=1, random_state=rng).fit_predict(rows)
            for chosen in combinations(range(self.n_clusters), self.n_train_clusters):
                training = np.zeros(len(is_normal), dtype=bool)
                training[abnormal[np.isin(clusters, chosen)]] = True
                training[rng.choice(normal, n_normal, replace=False)] = True
                yield np.flatnonzero(training), np.flatnonzero(~training)


def hold_out_rows(
    codes: np.ndarray, groups: ArrayLike | None, test_size: float, rng: np.random.RandomState
) -> np.ndarray:
    """Mark about ``test_size`` of each class's rows, or of the groups, as held out.

    ``codes`` holds each row's class, numbered from 0. Every class keeps a row, or a group, for training, so
    that no class becomes unknown by accident.
    """
    if groups is None:
        counts = np.bincount(codes)
        quota = np.minimum(np.maximum(np.round(test_size * counts), 1), counts - 1)
        return ranks_within(codes, rng.permutation(len(codes))) < quota[codes]
    group_codes, distinct = _codes(groups)
    pairs = np.unique(np.c_[group_codes, codes], axis=0)
    classes_of = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    groups_left = np.bincount(pairs[:, 1])
    wanted = max(1, round(test_size * len(distinct)))
    held: list[int] = []
    for group in rng.permutation(len(distinct)):
        if len(held) == wanted:
            break
        if (groups_left[classes_of[group]] > 1).all():
            groups_left[classes_of[group]] -= 1
            held.append(group)
    if not held:
        raise ValueError("no group can be held out: each one is the only group of some class")
    return np.isin(group_codes, held)


def _check_share(name: str, value: float) -> None:
    check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="neither")


def _codes(values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    return pd.factorize(np.ravel(np.asarray(values, dtype=object)), use_na_sentinel=False)
