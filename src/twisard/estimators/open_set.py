"""The open set classifier with nothing to tune."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from twisard.embedding.columns import open_columns
from twisard.estimators import alarming, methods, recalibrating
from twisard.estimators.base import RamModel
from twisard.estimators.conventions import make_generator
from twisard.estimators.locking import reads
from twisard.limits import MAX_CLASSES
from twisard.model.decision import Candidates
from twisard.model.default.calibration import Familiarity
from twisard.model.default.candidates import rank_classes
from twisard.model.default.rates import describe_rates
from twisard.model.default.scorer import PValueScorer
from twisard.model.plan import Batch, Plan
from twisard.model.planning.default import default_plan
from twisard.native.threads import count_threads
from twisard.parameters import check_count, check_size
from twisard.table.labels import OpenLabels, choose_unknown
from twisard.table.media import Media
from twisard.table.rows import Labelled, TableSample


class OpenSetClassifier(ClassifierMixin, RamModel[Familiarity]):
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
    unknown_label : text or number, default="auto"
        The answer for a rejected row: by default "unknown" among text, and the first free of -1, -2, ...
        among numbers. Training rows labelled "unknown", or with a label given here, are non-targeted: they
        never become a class, and rows like them are marked down.
    max_size : int or str, optional
        A bound, in bytes or such as "78KiB", on the model file and on the exported model once it is compiled.
        It holds as the model learns. After changing it on a fitted model, ``refit`` makes the most of it.
    text, images : names or positions, optional
        Columns of free text, and of photos as paths, bytes or PIL images. If they are all that a table has,
        or ``X`` is a plain list of them, they need not be named.
    embedder : str, path, callable or dict, optional
        What turns those into vectors: a model on the Hugging Face hub, a folder, or a function of a list.
        A dict gives one for each column.
    categorical, keep, random_state, n_jobs
        See :class:`~twisard.WiSARD`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OpenSetClassifier().fit(X[50:], y[50:]).predict(X[[0, 70, 120]]).tolist()
    [-1, 1, 2]
    """

    _minds_moving_columns = True

    def __init__(
        self,
        false_reject_rate: float = 0.05,
        *,
        class_rates: Any = None,
        unknown_label: Any = "auto",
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
        self.class_rates = class_rates
        self.unknown_label = unknown_label
        self.max_size = max_size
        self.categorical = categorical
        self.keep = keep
        self.text = text
        self.images = images
        self.embedder = embedder
        self.random_state = random_state
        self.n_jobs = n_jobs

    forget_class = methods.forget_class
    recognize = methods.recognize
    score = methods.score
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

    @property
    def unknown_label_(self) -> Any:
        """The answer for a rejected row."""
        return choose_unknown(self.classes_, self.unknown_label)

    @property
    @reads
    def class_rates_(self) -> dict[Any, dict[str, Any]]:
        """For each class: the rate ``asked`` for or None, the ``expected`` one, and its ``rows``."""
        rate = self._scorer().false_reject_rate
        return describe_rates(self._calibrated(), self.classes_, self.class_rates, rate)

    @reads
    def class_thresholds(self) -> np.ndarray:
        """The least accepted score in each nearest class, as float32, to which scores are rounded first."""
        return self._scorer().thresholds(self._calibrated(), self._state)

    @reads
    def summary(self) -> dict[str, Any]:
        """What the model is and holds, as plain JSON values."""
        rates = self.class_rates_ if len(self.classes_) else {}
        return super().summary() | {"class_rates": {str(label): rate for label, rate in rates.items()}}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the encoding from these rows, learn them, and calibrate.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
        y : text or whole numbers, of shape (rows,)
        groups : array of shape (rows,), optional
            The person, machine or site that each row comes from. The rate then holds for rows of new groups.
        """
        return self.fit_sample(TableSample(Labelled(X, y, groups)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, groups: Any = None) -> Self:
        """Learn more rows, of known or new classes. A model begun this way chooses its encoding as it grows.

        ``classes`` is needed only to make a class of the number that the model answers for "unknown". In a
        model fitted with groups, a row without one is a group of its own.
        """
        return self._learn(Labelled(X, y, groups), classes)

    def forget(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Take learned rows away. If any was not learned, raise a ValueError and change nothing."""
        return self._forget(Labelled(X, y, groups))

    @reads
    def candidates(self, X: Any, k: int = 3) -> Candidates:
        """Each row's ``k`` best classes, or all if there are fewer, and its p-value in each."""
        count = min(check_count("k", k, MAX_CLASSES), len(self._trained().class_index.classes))
        numbers, p_values = self._map(X, partial(rank_classes, self._calibrated(), self._answering(), count))
        return Candidates(self.classes_[numbers], p_values)

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        random, threads = make_generator(self.random_state), count_threads(self.n_jobs)
        return default_plan(batch, n_rows, random, threads, max_size=check_size(self.max_size))

    def _media(self) -> Media:
        return Media(self.text, self.images, partial(open_columns, self.embedder))

    def _scorer(self) -> PValueScorer:
        return PValueScorer.checked(self.false_reject_rate, self.class_rates)

    def _labels(self) -> OpenLabels:
        return OpenLabels(self.unknown_label)
