"""The one-class form of the default model."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from twisard.estimators.calibrated import CalibratedModel
from twisard.estimators.parameters import check_rate
from twisard.model.blocks import rows_to_read
from twisard.model.p_value_scorer import RULED_OUT, Familiarity
from twisard.native.threads import spans


class NoveltyDetector(OutlierMixin, CalibratedModel):
    """Learns what is normal, and flags the rest, with scikit-learn's outlier API.

    A learned row matches itself, so ``predict`` is for new rows. For the training rows use ``fit_predict``,
    which leaves each one out.

    Parameters
    ----------
    false_reject_rate : float, default=0.05
        The share of normal rows that may be flagged. It can be changed on a fitted model.
    categorical, keep, random_state, n_jobs
        See :class:`~twisard.WiSARD`.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 3))
    >>> NoveltyDetector().fit(rows).predict([[0, 0, 0], [0, 9, 0]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        false_reject_rate: float = 0.05,
        *,
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.false_reject_rate = false_reject_rate
        self.categorical = categorical
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn normal rows. ``y`` is ignored. For ``groups``, see :class:`~twisard.OpenSetClassifier`."""
        return self._fit(X, None, groups)

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn more normal rows. On an unfitted model, these rows also fix the encoding."""
        return self._learn(X, None, groups)

    def forget(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Take learned rows away. If their counts aren't all there, raise a ValueError and change nothing."""
        return self._forget(X, None, groups)

    @property
    def offset_(self) -> float:
        """The lowest ``score_samples`` that counts as normal."""
        least = self._calibration().reference.least_accepted(check_rate(self.false_reject_rate))
        return max(float(least), RULED_OUT)

    def predict(self, X: Any) -> np.ndarray:
        """1 for a normal row, and -1 for a novel one."""
        return np.where(self._verdict(X).accepted, 1, -1)

    def decision_function(self, X: Any) -> np.ndarray:
        """``score_samples`` less ``offset_``: negative for a novel row."""
        return self.score_samples(X) - self.offset_

    def p_values(self, X: Any) -> np.ndarray:
        """The share of normal rows that look at most as familiar as each row."""
        return self._verdict(X).p_value

    def leave_one_out_scores(self, X: Any, groups: Any = None) -> np.ndarray:
        """``score_samples`` of learned rows, had each one, or its whole group, not been learned."""
        familiarity: Familiarity = self._calibration()
        knowledge, batch = self._knowledge, self._read(self.schema_, X, None, groups)
        if (batch.groups is None) != (knowledge.by_group is None):
            raise ValueError("give groups if, and only if, the model was fitted with them")
        pieces = spans(len(batch.rows), rows_to_read(knowledge.design.encoder, 1))
        salts = np.zeros(len(batch.rows), np.uint64) if batch.groups is None else batch.groups
        return np.concatenate(
            [familiarity.left_out(knowledge, batch.rows.block(a, b), salts[a:b]) for a, b in pieces]
        )

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit, and flag with -1 the training rows that would be novel had they been left out."""
        scores = self.fit(X, groups=groups).leave_one_out_scores(X, groups)
        return np.where(scores >= self.offset_, 1, -1)

    def _number_labels(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        return np.array(["normal"]), np.zeros(n_rows, np.int64)
