"""The one-class form of the default model."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from twisard.embedding.cache import embedding_once
from twisard.estimators.default import DefaultModel
from twisard.estimators.locking import reads
from twisard.model.batch import Batch
from twisard.model.default.scorer import PValueScorer, leave_one_out_scores
from twisard.model.score.evidence import RULED_OUT
from twisard.model.score.suspects import find_suspects
from twisard.model.state import ModelState
from twisard.parameters import check_rate
from twisard.table.labels import NoLabels
from twisard.table.rows import ChosenRows, Labelled, TableSample
from twisard.table.schema import Schema


class NoveltyDetector(OutlierMixin, DefaultModel):
    """Learns what is normal, and flags the rest, with scikit-learn's outlier API.

    A learned row matches itself, so ``predict`` is for new rows. For the training rows use ``fit_predict``,
    which leaves each one out.

    Parameters
    ----------
    false_reject_rate : float, default=0.05
        The share of normal rows that may be flagged. It can be changed on a fitted model.
    max_size : int or str, optional
        A bound, in bytes or such as "78KiB", on the model file and on the exported model once it is compiled.
        It holds as the model learns. After changing it on a fitted model, ``refit`` makes the most of it.
    categorical : names, positions or a mask, optional
        Numeric columns to treat as categories. Text columns always are.
    keep : names, positions or a mask, optional
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    text : names or positions, optional
        Columns of free text. If text is all that a table has, or ``X`` is a plain list of texts, it need not
        be named.
    images : names or positions, optional
        Columns of photos, as paths, bytes, data URLs, arrays or PIL images. They need not be named in the
        same cases.
    signals : names or positions, optional
        Columns of signals, as arrays of shape (channels, samples), or of sounds, as paths or bytes. They need
        not be named if ``X`` is a list of them, an array of shape (rows, channels, samples), or a table with
        nothing else.
    window : int, optional
        Says that the rows are the samples of a signal, in time order, and how many of them to judge at a
        time. Each numeric column is a channel, and each row gets the answer of its window. A list of
        recordings is cut into such windows too.
    embedder : str, path, callable or dict, optional
        What turns text and photos into vectors: a model on the Hugging Face hub, a folder, or a function of
        a list. A dict gives one for each column. By default, the language of the texts chooses their model.
        A text model's name may end in settings, as in ``"NAME?prefix=query: &truncate_dim=128"``.
    random_state : int, default=0
        Seeds the choice of the encoding and the wiring.
    n_jobs : int, optional
        How many threads to use: one by default, and -1 for all cores. Answers don't depend on it.

    Attributes
    ----------
    offset_ : float
        The lowest ``score_samples`` that counts as normal.
    classes_ : ndarray of shape (1,)
        The one class that the detector knows.
    class_counts_ : ndarray of shape (1,)
        How many rows it has learned.
    schema_ : Schema
        The columns in use, their kinds, and those that were left out.
    metadata_ : dict
        JSON values that are saved with the model. The commands keep the name of the label column here.
    n_features_in_ : int
        How many columns the training rows had.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if they had any.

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
        max_size: int | str | None = None,
        categorical: Any = None,
        keep: Any = None,
        text: Any = None,
        images: Any = None,
        signals: Any = None,
        window: int | None = None,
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
        self.signals = signals
        self.window = window
        self.embedder = embedder
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Choose the encoding from normal rows, learn them, and calibrate. Earlier rows are dropped.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The normal rows. They may have categories and empty cells. A list of texts, photos or
            signals will do.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        groups : array-like of shape (rows,), optional
            The person, machine or site that each row comes from. The rate then holds for rows of new groups.

        Returns
        -------
        self
        """
        return self._fit(TableSample(Labelled(X, None, groups)))

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn more normal rows. A model begun this way chooses its encoding as it grows.

        The rows count at once. The threshold and the rest of the score are refreshed at the next prediction
        if over 5% of the rows have changed since the last refresh, if the rows show drift, or if it asks
        about a changed row for which the counts did not suffice. Saving and exporting always refresh.
        ``summary()["rows_since_refresh"]`` tells how many rows have changed.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to learn.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        groups : array-like of shape (rows,), optional
            The group of each row, in a model that was fitted with groups.

        Returns
        -------
        self
        """
        return self._learn(Labelled(X, None, groups))

    def forget(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Take learned rows away. The threshold is refreshed as it is after ``partial_fit``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows, as they were learned.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        groups : array-like of shape (rows,), optional
            The groups that they were learned with, if any.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If any of the rows was not learned. The model is then unchanged.
        """
        return self._forget(Labelled(X, None, groups))

    @property
    @reads
    def offset_(self) -> float:
        """The lowest ``score_samples`` that counts as normal."""
        least = self._answering()[0].calibration.reference.least_accepted(check_rate(self.false_reject_rate))
        return max(float(least), RULED_OUT)

    def predict(self, X: Any) -> np.ndarray:
        """Tell the normal rows from the novel ones.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to judge.

        Returns
        -------
        ndarray of shape (rows,)
            1 for a normal row, and -1 for a novel one.
        """
        return self.decide(X).label

    @reads
    def decision_function(self, X: Any) -> np.ndarray:
        """Give each row's score as its distance above the threshold.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to judge.

        Returns
        -------
        ndarray of shape (rows,)
            ``score_samples`` less ``offset_``, which is negative for a novel row.
        """
        return self.score_samples(X) - self.offset_

    @reads
    def p_values(self, X: Any) -> np.ndarray:
        """Rank each row among normal rows that the model had not learned.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to judge.

        Returns
        -------
        ndarray of shape (rows,)
            The share of normal rows that look at most as familiar as each row.
        """
        return self._judge(X).p_value

    @reads
    def leave_one_out_scores(self, X: Any, groups: Any = None) -> np.ndarray:
        """Score learned rows as if each one, or its whole group, had not been learned.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows that the model was fitted on.
        groups : array-like of shape (rows,), optional
            The groups that they were learned with, if any.

        Returns
        -------
        ndarray of shape (rows,)
            Scores on the scale of ``score_samples``.
        """
        calibration, state = self._calibrated(), self._whole_state("leave rows out")
        if self.schema_.log is not None:
            raise ValueError(
                "a model with a window learns overlapping windows, so it can't leave out single rows. Fit "
                "without window on an array of windows, or predict on rows that were not learned"
            )
        batch = self._read_more(Labelled(X, None, groups))
        if (batch.groups is None) != (state.by_group is None):
            raise ValueError("give groups if, and only if, the model was fitted with them")
        scores = np.full(len(batch.rows) + batch.n_skipped, 2 * RULED_OUT)
        learned = batch.rows.positions if isinstance(batch.rows, ChosenRows) else slice(None)
        scores[learned] = leave_one_out_scores(calibration, calibration.answering(state), batch)
        return scores

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:  # type: ignore[override]
        """Fit, and flag the training rows that would be novel had they been left out.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows, most of which are normal.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        groups : array-like of shape (rows,), optional
            The person, machine or site that each row comes from. The rate then holds for rows of new groups.

        Returns
        -------
        ndarray of shape (rows,)
            1 for a normal row, and -1 for a novel one.
        """
        with embedding_once():
            scores = self.fit(X, groups=groups).leave_one_out_scores(X, groups)
        return np.where(scores >= self.offset_, 1, -1)

    def _finish_fit(
        self, schema: Schema, metadata: dict[str, Any], state: ModelState, batch: Batch | None
    ) -> Self:
        state.plan = state.plan._replace(suspects=find_suspects(state))
        return super()._finish_fit(schema, metadata, state, batch)

    def _scorer(self) -> PValueScorer:
        return PValueScorer.checked(self.false_reject_rate)

    def _labels(self) -> NoLabels:
        return NoLabels()
