"""tWiSARD: WiSARD with a rejection threshold for each class."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from twisard.estimators import methods
from twisard.estimators.base import RamModel
from twisard.estimators.conventions import make_generator
from twisard.estimators.locking import reads
from twisard.limits import MAX_RAMS
from twisard.model.plan import Batch, Plan
from twisard.model.planning.paper import paper_plan
from twisard.model.state import ModelState
from twisard.model.threshold_scorer import Thresholds, ThresholdScorer, check_histograms, leave_one_out
from twisard.native.threads import count_threads, spans
from twisard.parameters import check_count
from twisard.storage.parameters import UnsavedMetric
from twisard.table.labels import OpenLabels, choose_unknown
from twisard.table.rows import Labelled
from twisard.thresholds import Optimal, Percentile


class TWiSARD(ClassifierMixin, RamModel[Thresholds]):
    """The open set recogniser of Cardoso, Gama and França (2017), section 3.

    A row gets its best matching class if the matching reaches that class's threshold (Eq. 4), and is unknown
    otherwise. ``score_samples`` is that matching, and a p-value ranks it among the class's left-out rows.

    Parameters
    ----------
    n_rams, address_bits, resolution, feature_range
        The paper's delta, beta and gamma, and the range of the encoding: see :class:`~twisard.WiSARD`.
    threshold : Percentile or Optimal, optional
        How each class's threshold is chosen; by default ``Percentile(5)``, except that a class of under
        20 rows, too few to show its fifth percentile, accepts any row that matches it at all.
        ``fit`` uses every row; after any later change the thresholds
        come from the calibration sample, which is every row of a table of up to about 8,000.
    unknown_label : text or number, default="auto"
        The answer for a rejected row: by default "unknown" among text, and the first free of -1, -2, ...
        among numbers. Training rows labelled "unknown", or with a label given here, are non-targeted.
    categorical, keep, random_state, n_jobs
        See :class:`~twisard.WiSARD`.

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

    forget_class = methods.forget_class
    recognize = methods.recognize
    score = methods.score
    score_samples = methods.score_samples
    refit = methods.refit
    explain = methods.explain
    similar = methods.similar
    discover = methods.discover
    describe_groups = methods.describe_groups

    @property
    def unknown_label_(self) -> Any:
        """The answer for a rejected row."""
        return choose_unknown(self.classes_, self.unknown_label)

    @property
    def thresholds_(self) -> np.ndarray:
        """The least matching that each class accepts."""
        return self._calibrated().least_hits / self._state.plan.wiring.n_rams

    @reads
    def leave_one_out_matching(self, X: Any, y: Any) -> np.ndarray:
        """Eq. 6b: ``matching`` of learned rows, with each row left out of its own class."""
        state = self._trained()
        state.require_whole("leave rows out")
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

    def _labels(self) -> OpenLabels:
        return OpenLabels(self.unknown_label)

    def require_state(self, job: str) -> ModelState:
        if isinstance(self.threshold, Optimal) and isinstance(self.threshold.metric, UnsavedMetric):
            self.threshold.metric()
        return super().require_state(job)
