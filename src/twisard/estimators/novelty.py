"""The one-class form of the default model."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from twisard.embedding.columns import open_columns
from twisard.embedding.recall import embedding_once
from twisard.estimators import alarming, methods, recalibrating
from twisard.estimators.base import RamModel
from twisard.estimators.conventions import make_generator
from twisard.estimators.locking import reads
from twisard.model.default.calibration import Familiarity
from twisard.model.default.evidence import RULED_OUT
from twisard.model.default.scorer import PValueScorer, leave_one_out_scores
from twisard.model.plan import Batch, Plan
from twisard.model.planning.default import default_plan
from twisard.native.threads import count_threads
from twisard.parameters import check_rate, check_size
from twisard.table.labels import NoLabels
from twisard.table.media import Media
from twisard.table.rows import ChosenRows, Labelled, TableSample


class NoveltyDetector(OutlierMixin, RamModel[Familiarity]):
    """Learns what is normal, and flags the rest, with scikit-learn's outlier API.

    A learned row matches itself, so ``predict`` is for new rows. For the training rows use ``fit_predict``,
    which leaves each one out.

    Parameters
    ----------
    false_reject_rate : float, default=0.05
        The share of normal rows that may be flagged. It can be changed on a fitted model.
    max_size, text, images, embedder
        See :class:`~twisard.OpenSetClassifier`.
    categorical, keep, random_state, n_jobs
        See :class:`~twisard.WiSARD`.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 3))
    >>> NoveltyDetector().fit(rows).predict([[0, 0, 0], [0, 9, 0]]).tolist()
    [1, -1]
    """

    _minds_moving_columns = True

    def __init__(
        self,
        false_reject_rate: float = 0.05,
        *,
        max_size: int | str | None = None,
        categorical: Any = None,
        keep: Any = None,
        text: Any = None,
        images: Any = None,
        embedder: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.false_reject_rate = false_reject_rate
        self.max_size = max_size
        self.categorical = categorical
        self.keep = keep
        self.text = text
        self.images = images
        self.embedder = embedder
        self.random_state = random_state
        self.n_jobs = n_jobs

    score_samples = methods.score_samples
    refit = methods.refit
    export = methods.export
    explain = methods.explain
    similar = methods.similar
    discover = methods.discover
    describe_groups = methods.describe_groups
    known_scores = alarming.known_scores
    alarms = alarming.alarms
    unknown_share = alarming.unknown_share
    recalibrate = recalibrating.recalibrate

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn normal rows. ``y`` is ignored. For ``groups``, see :class:`~twisard.OpenSetClassifier`."""
        return self.fit_sample(TableSample(Labelled(X, None, groups)))

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn more normal rows. A model begun this way chooses its encoding as it grows."""
        return self._learn(Labelled(X, None, groups))

    def forget(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Take learned rows away. If any was not learned, raise a ValueError and change nothing."""
        return self._forget(Labelled(X, None, groups))

    @property
    def offset_(self) -> float:
        """The lowest ``score_samples`` that counts as normal."""
        least = self._calibrated().reference.least_accepted(check_rate(self.false_reject_rate))
        return max(float(least), RULED_OUT)

    def predict(self, X: Any) -> np.ndarray:
        """1 for a normal row, and -1 for a novel one."""
        return self.decide(X).label

    @reads
    def decision_function(self, X: Any) -> np.ndarray:
        """``score_samples`` less ``offset_``: negative for a novel row."""
        return self.score_samples(X) - self.offset_

    def p_values(self, X: Any) -> np.ndarray:
        """The share of normal rows that look at most as familiar as each row."""
        return self._judge(X).p_value

    @reads
    def leave_one_out_scores(self, X: Any, groups: Any = None) -> np.ndarray:
        """``score_samples`` of learned rows, had each one, or its whole group, not been learned."""
        familiarity = self._calibrated()
        state, batch = (
            self.require_state("leave rows out"),
            self._read(self.schema_, Labelled(X, None, groups)),
        )
        if (batch.groups is None) != (state.by_group is None):
            raise ValueError("give groups if, and only if, the model was fitted with them")
        scores = np.full(len(batch.rows) + batch.n_skipped, 2 * RULED_OUT)
        learned = batch.rows.positions if isinstance(batch.rows, ChosenRows) else slice(None)
        scores[learned] = leave_one_out_scores(familiarity, familiarity.answering(state), batch)
        return scores

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:  # type: ignore[override]
        """Fit, and flag with -1 the training rows that would be novel had they been left out."""
        with embedding_once():
            scores = self.fit(X, groups=groups).leave_one_out_scores(X, groups)
        return np.where(scores >= self.offset_, 1, -1)

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        random, threads = make_generator(self.random_state), count_threads(self.n_jobs)
        return default_plan(batch, n_rows, random, threads, max_size=check_size(self.max_size))

    def _media(self) -> Media:
        return Media(self.text, self.images, partial(open_columns, self.embedder))

    def _scorer(self) -> PValueScorer:
        return PValueScorer.checked(self.false_reject_rate)

    def _labels(self) -> NoLabels:
        return NoLabels()
