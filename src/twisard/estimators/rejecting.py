"""What every model that can reject a row offers."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.discovery.description import Group, describe
from twisard.discovery.grouping import discover
from twisard.encoding.encoder import Encoded
from twisard.estimators.base import MemoryModel
from twisard.estimators.parameters import check_count
from twisard.explanation.explain import explain
from twisard.explanation.results import Explanations
from twisard.limits import MAX_COLUMNS
from twisard.model.decision import Verdict
from twisard.table.rows import Rows


class Rejecting(MemoryModel):
    """A model on RAMs that tells familiar rows from unfamiliar ones."""

    def _judge(self, block: np.ndarray, encoded: Encoded) -> Verdict:
        """The verdict on one block of rows."""
        raise NotImplementedError

    def _verdict(self, X: Any) -> Verdict:
        return self._verdict_on(self._bind(X))

    def _bind(self, X: Any) -> Rows:
        self._trained()
        return self.schema_.bind(X)

    def _verdict_on(self, rows: Rows) -> Verdict:
        self._calibration()
        return Verdict(*self._map_rows(rows, self._judge))

    def score_samples(self, X: Any) -> np.ndarray:
        """How familiar each row is: higher is more familiar."""
        return self._verdict(X).score

    def explain(self, X: Any, n_columns: int = 3) -> Explanations:
        """Each row's nearest class, its p-value, and the ``n_columns`` columns that make it least familiar.

        Returns
        -------
        Explanations
            A list with one item for each row. Print it, or use its ``columns`` or ``to_frame()``.
        """
        check_count("n_columns", n_columns, MAX_COLUMNS)
        rows = self._bind(X)
        verdict = self._verdict_on(rows)
        # Linear algebra rounds differently on different numbers of threads.
        with threadpool_limits(1):
            return explain(self._knowledge, self.schema_, rows, verdict, n_columns)

    def discover(self, X: Any) -> np.ndarray:
        """Group the rejected rows into candidate classes, however many there are.

        Pass the accepted rows too: they tell how many false rejections to expect.

        Returns
        -------
        ndarray of shape (rows,)
            Each row's group, from 0 for the largest. Accepted rows and loners get -1.
        """
        rows = self._bind(X)
        verdict = self._verdict_on(rows)
        with threadpool_limits(1):
            return discover(self._knowledge, rows, verdict)

    def describe_groups(self, X: Any, groups: Any) -> list[Group]:
        """The size, nearest class, telling columns and typical rows of each group that ``discover`` found."""
        rows, groups = self._bind(X), np.asarray(groups)
        if groups.shape != (len(rows),) or groups.dtype.kind not in "iu":
            raise ValueError(
                f"groups must be {len(rows):,} whole numbers, one for each row, as discover gives"
            )
        return describe(self._knowledge, self.schema_, rows, self._verdict_on(rows), groups)
