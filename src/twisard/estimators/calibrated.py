"""What the two default models share: an automatic design, and calibrated p-values."""

from typing import Any

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.estimators.parameters import check_rate, make_generator
from twisard.estimators.rejecting import Rejecting
from twisard.model.decision import Verdict
from twisard.model.p_value_scorer import Familiarity, calibrate
from twisard.model.planning.default import automatic_design
from twisard.model.state import Batch, Design, Knowledge
from twisard.native.threads import count_threads
from twisard.table.schema import Schema


class CalibratedModel(Rejecting):
    """A model that rejects a row when its p-value is at most ``false_reject_rate``."""

    false_reject_rate: float
    random_state: Any

    def summary(self) -> dict[str, Any]:
        knowledge = self._fitted()
        return super().summary() | {
            "false_reject_rate": float(self.false_reject_rate),
            "calibration_rows": len(self._calibration().reference.scores)
            if len(knowledge.register.classes)
            else 0,
            "calibrated_on": "rows" if knowledge.by_group is None else "groups",
        }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_rate(self.false_reject_rate)

    def _choose_design(self, batch: Batch, schema: Schema, n_rows: int) -> Design:
        random, threads = make_generator(self.random_state), count_threads(self.n_jobs)
        return automatic_design(batch, schema.categorical, n_rows, random, threads)

    def _calibrate(self, knowledge: Knowledge, batch: Batch | None = None) -> Familiarity:
        familiarity = calibrate(knowledge, count_threads(self.n_jobs))
        if batch is not None and batch.groups is not None and not len(familiarity.reference.scores):
            raise ValueError(
                "to calibrate on held-out groups, some class must have rows in at least 2 groups"
            )
        return familiarity

    def _judge(self, block: np.ndarray, encoded: Encoded) -> Verdict:
        familiarity: Familiarity = self._calibration()
        return familiarity.judge(self._knowledge, block, encoded, check_rate(self.false_reject_rate))

    def _restore(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self._check_parameters()
        super()._restore(header, arrays)
