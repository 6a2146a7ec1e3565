"""tWiSARD: WiSARD with a rejection threshold for each class."""

from typing import Any

import numpy as np

from twisard.estimators.locking import reads
from twisard.estimators.rejecting import RejectingClassifier
from twisard.limits import MAX_RAMS
from twisard.model.batch import Batch
from twisard.model.kept_rows import KeptRows
from twisard.model.paper_scorers import (
    Thresholds,
    ThresholdScorer,
    check_histograms,
    held_out_best,
    leave_one_out,
)
from twisard.model.plan import Plan
from twisard.model.planning.paper import paper_plan
from twisard.model.state import ModelState
from twisard.native.threads import count_threads, spans
from twisard.parameters import check_count, make_generator
from twisard.storage.header import UnsavedMetric
from twisard.table.rows import Labelled
from twisard.thresholds import Optimal, Percentile


class TWiSARD(RejectingClassifier[Thresholds]):
    """The open set recogniser of Cardoso, Gama and França (2017), section 3.

    A row gets its best matching class if the matching reaches that class's threshold (Eq. 4), and is unknown
    otherwise. ``score_samples`` is that matching, and a p-value ranks it among the class's left-out rows.

    Parameters
    ----------
    n_rams : int, default=200
        The paper's delta: how many RAMs each class has.
    address_bits : int, optional
        The paper's beta: how many input bits make an address. Longer addresses generalise less.
        By default four for each column, but at least 12 and at most 28.
    resolution : int, default=32
        The paper's gamma: how many bits a numeric column becomes. 1 suits data that is already binary.
    threshold : Percentile or Optimal, optional
        How each class's threshold is chosen. The default is ``Percentile(5)``, except that a class of under
        20 rows, which is too few to show a fifth percentile, accepts any row that matches it at all.
        ``fit`` uses every row. After any later change the thresholds come from the sample of rows in the
        state, which is the whole of a table of up to about 8,000 rows.
    feature_range : (low, high), optional
        Two numbers, or two arrays with a number for each column. By default each column's training range.
        Values outside it are never clipped: they get addresses of their own.
    unknown_label : text or number, default="auto"
        The answer for a rejected row: by default "unknown" among text, and the first free of -1, -2, ...
        among numbers. Training rows labelled "unknown", or with a label given here, are non-targeted.
    categorical : names, positions or a mask, optional
        Numeric columns to treat as categories. Text columns always are.
    keep : names, positions or a mask, optional
        Columns to use although they look like row numbers, IDs, timestamps or free text.
    random_state : int, default=0
        Seeds the wiring.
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
    thresholds_ : ndarray of shape (classes,)
        The least matching that each class accepts.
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
    >>> model = TWiSARD().fit([[0.0], [0.1], [0.9], [1.0]], ["low", "low", "high", "high"])
    >>> model.predict([[0.1], [7.0]]).tolist()
    ['low', 'unknown']
    """

    def __init__(
        self,
        n_rams: int = 200,
        address_bits: int | None = None,
        resolution: int = 32,
        *,
        threshold: Percentile | Optimal | None = None,
        feature_range: Any = None,
        unknown_label: Any = "auto",
        categorical: Any = None,
        keep: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_rams = n_rams
        self.address_bits = address_bits
        self.resolution = resolution
        self.threshold = threshold
        self.feature_range = feature_range
        self.unknown_label = unknown_label
        self.categorical = categorical
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    @reads
    def thresholds_(self) -> np.ndarray:
        """The least matching that each class accepts."""
        return self._calibrated().least_hits / self._state.plan.wiring.n_rams

    @reads
    def leave_one_out_matching(self, X: Any, y: Any) -> np.ndarray:
        """Match learned rows, with each row left out of its own class (Cardoso et al., Eq. 6b).

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
            Rows that the model has learned.
        y : array-like of shape (rows,)
            The labels that they were learned with.

        Returns
        -------
        ndarray of shape (rows, classes)
            Shares of the RAMs, as ``matching`` gives them.
        """
        state = self._trained_state()
        state.require_state_file("leave rows out")
        batch = self._read(self.schema_, Labelled(X, y))
        numbers = state.class_index.find(batch.classes)[batch.class_numbers]
        if (numbers < 0).any() or not state.class_index.counts[numbers].all():
            raise ValueError("leave_one_out_matching takes rows that were learned, but a label is new")
        pieces = spans(len(numbers), state.plan.encoder.rows_to_read(state.class_index.size))
        hits = [leave_one_out(state, batch.rows.block(a, b), numbers[a:b]) for a, b in pieces]
        return np.concatenate(hits)[:, : len(self.classes_)] / state.plan.wiring.n_rams

    def _plan(self, batch: Batch, n_rows: int) -> Plan:
        return paper_plan(batch, self, make_generator(self.random_state), count_threads(self.n_jobs))

    def _check_classes(self, n_classes: int) -> None:
        check_histograms(n_classes, check_count("n_rams", self.n_rams, MAX_RAMS))

    def _scorer(self) -> ThresholdScorer:
        if not isinstance(self.threshold, Percentile | Optimal | None):
            raise ValueError(f"threshold must be a Percentile or an Optimal, got {self.threshold!r}")
        return ThresholdScorer(self.threshold)

    def _suggest(self, state: ModelState) -> tuple[KeptRows, np.ndarray]:
        nearest, best, second = held_out_best(state)
        return state.kept_rows.select(best > second), nearest[best > second]

    def _whole_state(self, job: str) -> ModelState:
        if isinstance(self.threshold, Optimal) and isinstance(self.threshold.metric, UnsavedMetric):
            self.threshold.metric()  # Raises the error that says how to give the metric again.
        return super()._whole_state(job)
