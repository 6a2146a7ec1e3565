"""One scikit-learn estimator around all the classic methods, and the scaling that they need."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from twisard.evaluation.baselines import methods
from twisard.evaluation.splitters import hold_out_rows
from twisard.model.calibration.p_values import ReferenceScores
from twisard.model.decision import Decision, Recognition, Scores, is_accepted
from twisard.table.labels import OpenLabels, choose_unknown, with_unknown
from twisard.table.schema import Schema

_MOST_CATEGORIES = 100
"""The most one-hot features for one column. The rarest categories share the last one."""
_FARTHEST = 1e30
"""Scaled values are clipped here, so that squared distances and the forests' float32 cannot overflow."""
_GROUP_PARTS = 5
"""With groups, so many random shares of them are held out in turn, which covers most of them."""
_CALIBRATION_SHARE = 0.2
"""The share of the rows, or of the groups, that is held out to set the threshold."""


CLASSIFIERS: dict[str, Any] = {
    "nearest_neighbour": methods.NearestNeighbour,
    "osnn": methods.OSNN,
    "evm": methods.ExtremeValueMachine,
    "random_forest": methods.Forest,
    "logistic_regression": methods.Logistic,
    "svm": methods.OneVsRestSVM,
    "kernel_ridge": methods.KernelRidge,
    "mahalanobis": methods.Mahalanobis,
}
DETECTORS: dict[str, Any] = {
    "one_class_svm": methods.OneClassSVM,
    "isolation_forest": methods.IsolationForest,
    "lof": methods.LocalOutlierFactor,
    "five_neighbours": methods.FiveNeighbours,
}
METHODS = CLASSIFIERS | DETECTORS


class Baseline(ClassifierMixin, BaseEstimator):
    """A classic open set method that takes the same tables as twisard's models, and answers as they do.

    Numbers are min-max scaled on the training rows, without clipping. A gap gets the median and an indicator
    column, and categories are one-hot, up to 100 for a column. The methods, by what makes a row familiar:

    - nearest_neighbour: Euclidean distance to the nearest row.
    - osnn: that over the distance to the nearest row of another class (Mendes Júnior et al., 2017).
    - evm: the Extreme Value Machine (Rudd et al., 2018), with a tail of 50 and no model reduction.
    - random_forest: the top probability of 100 trees.
    - logistic_regression: the top probability; C = 1, and at most 500 iterations.
    - svm: the largest one-vs-rest value; RBF, C = 10, gamma = 1 / total variance, at most 20,000 rows.
    - kernel_ridge: the largest output; standardised, gamma = 3 / median squared distance, penalty 0.1.
    - mahalanobis: distance to the nearest class mean; standardised, unit length, one Ledoit-Wolf covariance.
    - five_neighbours: mean distance to the five nearest standardised rows.
    - one_class_svm: RBF, nu = 0.1, gamma = 1 / total variance.
    - isolation_forest: 100 trees.
    - lof: 20 neighbours, or half the rows of a small class; repeated rows count once.

    Parameters
    ----------
    method : str, default="nearest_neighbour"
        A key of ``CLASSIFIERS``, or for a single class a key of ``DETECTORS``.
    false_reject_rate : float or None, default=0.05
        The share of known rows to reject. A first fit scores a held-out fifth of the rows (or groups) to
        calibrate it, and a second fit uses all rows, so the share is approximate. None skips the first fit,
        and leaves only :meth:`rank` and :meth:`score_samples`. A rate of 5% takes 19 held-out rows, and with
        fewer nothing is rejected.
    unknown_label : label, default="auto"
        The answer for a rejected row. These methods have no use for training rows that carry it.
    categorical, keep : names or positions, optional
        Columns to treat as categories, and columns to use although they look like IDs.
    random_state : int, RandomState or None, default=0
        Seeds the choice of held-out rows, and the two forests.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The known classes, sorted.
    unknown_label_ : label
        The answer for a rejected row.
    n_features_in_ : int
        The number of columns seen in ``fit``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from twisard.evaluation import Baseline
    >>> X, y = load_iris(return_X_y=True)
    >>> model = Baseline("nearest_neighbour").fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [20.0, 20.0, 20.0, 20.0]]).tolist()
    [0, -1]
    """

    def __init__(
        self,
        method: str = "nearest_neighbour",
        *,
        false_reject_rate: float | None = 0.05,
        unknown_label: Any = "auto",
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.false_reject_rate = false_reject_rate
        self.unknown_label = unknown_label
        self.categorical = categorical
        self.keep = keep
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the method, and calibrate its threshold on held-out rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows. They may have categories and empty cells.
        y : array-like of shape (rows,)
            The class of each row.
        groups : array-like of shape (rows,), optional
            The group of each row. The threshold is then calibrated on whole held-out groups.

        Returns
        -------
        self
        """
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, got {self.method!r}")
        if self.false_reject_rate is not None:
            check_scalar(self.false_reject_rate, "false_reject_rate", Real, min_val=0, max_val=1)
        check_consistent_length(X, y, groups)
        scaler = TableScaler(self.categorical, self.keep).fit(X)
        rows = scaler.transform(X)
        classes, codes = OpenLabels(self.unknown_label).number(y, len(rows))
        targeted = codes < len(classes)
        rows, codes = rows[targeted], codes[targeted]
        if not len(classes) or self.method not in methods_for(len(classes)):
            raise ValueError(f"method={self.method!r} cannot be trained on {len(classes)} class(es)")

        rng = check_random_state(self.random_state)
        build, seed = METHODS[self.method], self.random_state
        calibration = None
        if self.false_reject_rate is not None:
            found = []
            for held_out in _calibration_parts(
                codes, None if groups is None else np.asarray(groups)[targeted], rng
            ):
                found.append(build(rows[~held_out], codes[~held_out], seed).rank(rows[held_out])[1])
            scores = np.concatenate(found)
            calibration = ReferenceScores.of(scores, np.ones(len(scores)))
        self.unknown_label_ = choose_unknown(classes, self.unknown_label)
        self.model_, self.calibration_ = build(rows, codes, seed), calibration
        self.scaler_, self.classes_, self.n_features_in_ = scaler, classes, scaler.schema.n_inputs
        return self

    def decide(self, X: Any) -> Decision:
        """Find all that the model can say of each row, in one pass.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to answer.

        Returns
        -------
        Decision
            Each row's answer, nearest class, score and p-value, and whether it is accepted. Without a
            threshold, the p-values are NaN and no row is rejected.
        """
        check_is_fitted(self)
        nearest, scores = self.model_.rank(self.scaler_.transform(X))
        p_value, accepted = np.full(len(scores), np.nan), np.ones(len(scores), bool)
        if self.calibration_ is not None and self.false_reject_rate is not None:
            p_value = self.calibration_.p_values(scores)
            accepted = is_accepted(p_value, self.false_reject_rate)
        answers = with_unknown(self.classes_, self.unknown_label_)
        return Scores.plain(nearest, scores, p_value, accepted).labelled(self.classes_, answers)

    def rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's nearest class and score. This needs no threshold.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to score.

        Returns
        -------
        nearest : ndarray of shape (rows,)
            The best known class of each row.
        scores : ndarray of shape (rows,)
            The same as :meth:`score_samples`.
        """
        decision = self.decide(X)
        return decision.nearest, decision.score

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how familiar each row is.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (rows,)
            Higher for a more familiar row, on the method's own scale.
        """
        return self.decide(X).score

    def recognize(self, X: Any) -> Recognition:
        """Give each row's label, nearest class and p-value. This needs a ``false_reject_rate``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to answer.

        Returns
        -------
        Recognition
            The arrays ``label``, ``nearest`` and ``p_value``.
        """
        decision = self.decide(X)
        if self.calibration_ is None or self.false_reject_rate is None:
            raise ValueError("there is no threshold: fit with a false_reject_rate, or use rank")
        return Recognition(decision.label, decision.nearest, decision.p_value)

    def predict(self, X: Any) -> np.ndarray:
        """Name the class of each row. This needs a ``false_reject_rate``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to answer.

        Returns
        -------
        ndarray of shape (rows,)
            A known class for each row, or ``unknown_label_`` where the row is rejected.
        """
        return self.recognize(X).label


def methods_for(n_classes: int) -> list[str]:
    """The names of the methods that can be trained on so many classes."""
    if n_classes > 1:
        return list(CLASSIFIERS)
    return [name for name, method in METHODS.items() if method.fewest_classes == 1]


def _calibration_parts(
    codes: np.ndarray, groups: np.ndarray | None, rng: np.random.RandomState
) -> list[np.ndarray]:
    """Masks of the rows to hold out in turn. One share of the groups would be too few to set a threshold."""
    n_parts = 1 if groups is None else _GROUP_PARTS
    parts = [hold_out_rows(codes, groups, _CALIBRATION_SHARE, rng) for _ in range(n_parts)]
    if not parts[0].any():
        raise ValueError("every class has 1 sample, so none can be held out to set the threshold")
    return parts


class TableScaler:
    """Min-max scaling, median imputation and one-hot categories, all fitted on the training rows.

    The columns and their kinds are those that twisard's own models would use. Values outside the training
    range are not clipped, so that the baselines keep that evidence of novelty too.
    """

    def __init__(self, categorical: Any = None, keep: Any = None) -> None:
        self.categorical = categorical
        self.keep = keep

    def fit(self, X: Any) -> Self:
        """Learn the columns, their ranges and their categories."""
        self.schema = Schema.infer(X, categorical=self.categorical, keep=self.keep)
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False)
        self._columns = ColumnTransformer(
            [
                ("numbers", make_pipeline(imputer, MinMaxScaler()), ~self.schema.categorical),
                ("categories", one_hot, self.schema.categorical),
            ]
        ).fit(self._cells(X))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the scaled rows, as float64."""
        with np.errstate(over="ignore"):
            rows = self._columns.transform(self._cells(X))
        return np.ascontiguousarray(np.clip(rows, -_FARTHEST, _FARTHEST))

    def _cells(self, X: Any) -> np.ndarray:
        rows = self.schema.bind(X)
        return np.asarray(rows.block(0, len(rows)), dtype=np.float64)
