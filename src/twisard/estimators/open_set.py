"""The open set classifier with nothing to tune."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from twisard.estimators.default import DefaultModel
from twisard.estimators.locking import reads
from twisard.estimators.rejecting import RejectingClassifier
from twisard.limits import MAX_CLASSES
from twisard.model.calibration.calibrating import held_out_classes
from twisard.model.calibration.fitted import Calibration
from twisard.model.decision import Candidates
from twisard.model.default.candidates import class_probabilities, rank_classes
from twisard.model.default.rates import describe_rates, require_confidence
from twisard.model.default.scorer import PValueScorer
from twisard.model.kept_rows import KeptRows
from twisard.model.state import ModelState
from twisard.native.threads import count_threads
from twisard.parameters import check_count
from twisard.table.rows import Labelled, TableSample

_SURE = 0.5
"""A label is doubted if another class is likelier than all the rest together."""


class OpenSetClassifier(RejectingClassifier[Calibration], DefaultModel):
    """Names the classes that it knows, and answers "unknown" for the rest.

    It chooses its encoding, address lengths and scores from the training rows. A new row of a known class,
    drawn as the training rows were, is rejected with a probability of about ``false_reject_rate`` at most.

    Parameters
    ----------
    false_reject_rate : float, default=0.05
        The share of known rows that may be rejected. Raising it catches more unknown rows. It can be changed
        on a fitted model.
    class_rates : dict or "each", optional
        Holds the named classes to rates of their own, or each class to ``false_reject_rate``. Otherwise that
        rate holds only on average over the classes. It too can be changed on a fitted model.
    max_error_rate : float, optional
        A bound on the share of wrong answers, among the known rows that get a class. A row whose classes are
        too hard to tell apart is then answered "unknown" too, on top of ``false_reject_rate``. It can be
        changed on a fitted model.
    unknown_label : text or number, default="auto"
        The answer for a rejected row: by default "unknown" among text, and the first free of -1, -2, ...
        among numbers. Training rows labelled "unknown", or with a label given here, are non-targeted: they
        never become a class, and rows like them are marked down.
    max_size : int or str, optional
        A bound, in bytes or such as "78KiB", on the model file and on the exported model once it is compiled.
        It holds as the model learns. After changing it on a fitted model, ``refit`` makes the most of it.
    categorical : names, positions or a mask, optional
        Numeric columns to treat as categories. Text columns always are.
    keep : names, positions or a mask, optional
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    text : names or positions, optional
        Columns of free text. They need not be named if ``X`` is a plain list of texts, if text is all that a
        table has, or if its words tell more of the class than the other columns do.
    images : names or positions, optional
        Columns of photos, as paths, bytes, data URLs, arrays or PIL images. They need not be named if ``X``
        is a plain list of photos, or if photos are all that a table has.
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
    classes_ : ndarray of shape (classes,)
        The known classes, sorted.
    class_counts_ : ndarray of shape (classes,)
        How many rows of each class the model has learned.
    unknown_label_ : text or number
        The answer for a rejected row.
    class_rates_ : dict
        For each class: the rate that was ``asked`` for or None, the ``expected`` rate, and how many
        calibration ``rows`` that rests on.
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
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OpenSetClassifier().fit(X[50:], y[50:]).predict(X[[0, 70, 120]]).tolist()
    [-1, 1, 2]
    """

    _takes_corrections = True

    def __init__(
        self,
        false_reject_rate: float = 0.05,
        *,
        class_rates: Any = None,
        max_error_rate: float | None = None,
        unknown_label: Any = "auto",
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
        self.class_rates = class_rates
        self.max_error_rate = max_error_rate
        self.unknown_label = unknown_label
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

    @property
    @reads
    def class_rates_(self) -> dict[Any, dict[str, Any]]:
        """For each class: the rate ``asked`` for or None, the ``expected`` one, and its ``rows``."""
        rate = self._scorer().false_reject_rate
        return describe_rates(self._answering()[0].calibration, self.classes_, self.class_rates, rate)

    @reads
    def summary(self) -> dict[str, Any]:
        """Describe what the model is and holds, as ``twisard inspect`` does.

        Returns
        -------
        dict
            Plain JSON values: the rows, classes and columns, the RAMs, what the threshold rests on, and the
            rate to expect in each class. ``held_out_accuracy``, ``largest_class_share``,
            ``expected_false_rejections`` and ``expected_catch`` tell how good the model is, and ``notes`` has
            the sentences that ``twisard fit`` prints. ``rows_since_refresh`` counts the rows that were
            learned or forgotten after those figures and the threshold were found.
        """
        rates = self.class_rates_ if len(self.classes_) else {}
        return super().summary() | {"class_rates": {str(label): rate for label, rate in rates.items()}}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the encoding from these rows, learn them, and calibrate. What was learned before is dropped.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The training rows. They may have categories and empty cells. A list of texts, photos or
            signals will do.
        y : array-like of shape (rows,)
            The class of each row, as text or whole numbers.
        groups : array-like of shape (rows,), optional
            The person, machine or site that each row comes from. The rate then holds for rows of new groups.

        Returns
        -------
        self
        """
        return self._fit(TableSample(Labelled(X, y, groups)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, groups: Any = None) -> Self:
        """Learn more rows, of known or new classes. A model begun this way chooses its encoding as it grows.

        An example that comes again under another label is taken for a correction, and moves to that label.

        The rows count at once. The threshold and the rest of the score are refreshed at the next prediction
        if a class came or went, if over 5% of all rows or 10% of a class have changed since the last refresh,
        if the rows show drift, or if it asks about a changed row for which the counts did not suffice. Saving
        and exporting always refresh. ``summary()["rows_since_refresh"]`` tells how many rows have changed.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows to learn.
        y : array-like of shape (rows,)
            The class of each row. A class appears with its first row.
        classes : array-like, optional
            Needed only to make a class of the number that the model answers for "unknown".
        groups : array-like of shape (rows,), optional
            The group of each row, in a model that was fitted with groups. A row without one is a group of
            its own.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = OpenSetClassifier().fit(X[50:], y[50:])
        >>> model.partial_fit(X[1:50], y[1:50]).predict(X[:1]).tolist()
        [0]
        """
        return self._learn(Labelled(X, y, groups), classes)

    def forget(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Take learned rows away. The threshold is refreshed as it is after ``partial_fit``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            The rows, as they were learned.
        y : array-like of shape (rows,)
            The labels that they were learned with.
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
        return self._forget(Labelled(X, y, groups))

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each row's probability of each class, supposing that it is of a known one.

        The probabilities are calibrated on held-out rows. They say nothing of whether the row is known: the
        p-value does that. The highest is the ``confidence`` that ``decide`` gives.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer.

        Returns
        -------
        ndarray of shape (rows, classes)
            Probabilities that add up to 1 in each row, with columns in the order of ``classes_``.
        """
        model, X = self._answering(X, strict=True)
        require_confidence(model.calibration, "predict_proba")
        return self._map(X, partial(class_probabilities, model.calibration, model.answering))[0]

    @reads
    def candidates(self, X: Any, k: int = 3) -> Candidates:
        """Find each row's best few classes, and its p-value in each.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns), or a dict for one row
            The rows to answer.
        k : int, default=3
            How many classes to give for each row. A model with fewer classes gives all that it has.

        Returns
        -------
        Candidates
            The ``classes`` and their ``p_values``, with the nearest class first.
        """
        count = min(check_count("k", k, MAX_CLASSES), len(self._trained_state().class_index.classes))
        model, X = self._answering(X, strict=True)
        numbers, p_values = self._map(X, partial(rank_classes, model.calibration, model.answering, count))
        return Candidates(self.classes_[numbers], p_values)

    def _rename_settings(self, names: Mapping[Any, Any]) -> None:
        if isinstance(self.class_rates, Mapping):  # Classes that are joined get the lower of their rates.
            by_rate = sorted(self.class_rates.items(), key=lambda entry: -entry[1])
            self.class_rates = {names.get(label, label): rate for label, rate in by_rate}

    def _suggest(self, state: ModelState) -> tuple[KeptRows, np.ndarray]:
        rows, nearest, confidence = held_out_classes(state, count_threads(self.n_jobs))
        is_sure = ~(confidence < _SURE)
        return rows.select(is_sure), nearest[is_sure]

    def _scorer(self) -> PValueScorer:
        return PValueScorer.checked(self.false_reject_rate, self.class_rates, self.max_error_rate)
