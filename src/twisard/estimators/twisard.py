"""tWiSARD: WiSARD with a rejection threshold for each class."""

from typing import Any

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.estimators.classifier import Recognizer
from twisard.estimators.paper_model import PaperModel
from twisard.estimators.saving import UnsavedMetric
from twisard.model.blocks import rows_to_read
from twisard.model.decision import Verdict
from twisard.model.state import Batch, Knowledge
from twisard.model.threshold_scorer import Thresholds, fit_thresholds, leave_one_out
from twisard.native.threads import count_threads, spans
from twisard.storage.arrays import Stored, section
from twisard.thresholds import Optimal, Percentile


class TWiSARD(Recognizer, PaperModel):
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

    @property
    def thresholds_(self) -> np.ndarray:
        """The least matching that each class accepts."""
        return self._calibration().least_hits / self._knowledge.design.wiring.n_rams

    def leave_one_out_matching(self, X: Any, y: Any) -> np.ndarray:
        """Eq. 6b: ``matching`` of learned rows, with each row left out of its own class."""
        knowledge = self._trained()
        batch = self._read(self.schema_, X, y, None)
        places = knowledge.register.find(batch.classes)[batch.places]
        if (places < 0).any() or not knowledge.register.counts[places].all():
            raise ValueError("leave_one_out_matching takes rows that were learned, but a label is new")
        pieces = spans(len(places), rows_to_read(knowledge.design.encoder, knowledge.register.size))
        hits = [leave_one_out(knowledge, batch.rows.block(a, b), places[a:b]) for a, b in pieces]
        return np.concatenate(hits)[:, : len(self.classes_)] / knowledge.design.wiring.n_rams

    def summary(self) -> dict[str, Any]:
        summary = super().summary() | {"threshold": repr(self._rule)}
        thresholds = self.thresholds_.tolist() if len(self.classes_) else []
        return summary | {"thresholds": dict(zip(summary["classes"], thresholds, strict=True))}

    @property
    def _rule(self) -> Percentile | Optimal:
        return Percentile() if self.threshold is None else self.threshold

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self._rule, Percentile | Optimal):
            raise ValueError(f"threshold must be a Percentile or an Optimal, got {self.threshold!r}")
        if isinstance(metric := getattr(self.threshold, "metric", None), UnsavedMetric):
            metric()

    def _calibrate(self, knowledge: Knowledge, batch: Batch | None = None) -> Thresholds:
        self._check_parameters()
        thresholds = fit_thresholds(knowledge, self._rule, batch, count_threads(self.n_jobs))
        if self.threshold is None:
            thresholds.least_hits[knowledge.register.counts[:-1] < 20] = 0
        return thresholds

    def _judge(self, block: np.ndarray, encoded: Encoded) -> Verdict:
        thresholds: Thresholds = self._calibration()
        return thresholds.judge(self._knowledge, encoded)

    def _export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, arrays = super()._export()
        # One class alone has no optimal threshold yet, but can be saved to be merged.
        if np.count_nonzero(self._knowledge.register.counts) > isinstance(self.threshold, Optimal) and len(
            self.classes_
        ):
            arrays |= section("thresholds", self._calibration()._asdict())
        return header, arrays

    def _restore(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        super()._restore(header, arrays)
        if stored := Stored(arrays).section("thresholds"):
            n_rams = self._knowledge.design.wiring.n_rams
            self._knowledge.calibration = Thresholds.restore(stored, len(self.classes_), n_rams)
