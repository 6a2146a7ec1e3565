"""What is kept of answered rows: counts, the drift monitor and, for review, the rejected ones."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from twisard.model.decision import Decision
from twisard.monitoring.monitor import Monitor
from twisard.server.model_file import Judged, Served
from twisard.server.replies import log_failure
from twisard.server.review.entries import to_entries
from twisard.server.review.queue import Queue
from twisard.table.rows import ArrayRows
from twisard.table.schema import Bound

_RECENT_MINUTES = 15
"""Long enough to smooth a slow stream, and short enough to show a change."""


class Traffic:
    """Requests only note their rows. The work is done for many at once, in `flush`, off the event loop."""

    def __init__(self, queue: Queue | None) -> None:
        self._queue, self._lock = queue, threading.Lock()
        self._noted: deque[Judged] = deque()
        self._recent: dict[int, tuple[int, int]] = {}
        self._watched: tuple[str, Monitor | None] | None = None
        self.n_rows = self.n_rejected = self.n_failures = 0

    def note(self, judged: Judged) -> None:
        self._noted.append(judged)

    def flush(self) -> None:
        """Record what was noted. A failure, such as a full disk, is logged and costs no one an answer."""
        with self._lock:
            noted = [self._noted.popleft() for _ in range(len(self._noted))]
            for _, batches in groupby(noted, lambda judged: id(judged.served)):
                try:
                    self._record(list(batches))
                except Exception as error:
                    self.n_failures += 1
                    log_failure("Recording rows", error)

    def rejected_share(self) -> float:
        """Among the rows of the last minutes, or NaN if there were none."""
        counts = list(self._since_lately().values())
        n_rows = sum(rows for rows, _ in counts)
        return sum(rejected for _, rejected in counts) / n_rows if n_rows else float("nan")

    def drift(self, served: Served) -> dict[str, Any] | None:
        """The monitor's summary of the rows that this version has answered, if it can be monitored."""
        with self._lock:
            monitor = self._monitor(served)
        return None if monitor is None else monitor.summary()

    def _record(self, batches: Sequence[Judged]) -> None:
        served, minute = batches[0].served, int(time.time() // 60)
        fields = zip(*(judged.decision[:-1] for judged in batches), strict=True)
        decision = Decision(*map(np.concatenate, fields))
        n_rows, n_rejected = len(decision.accepted), int(np.count_nonzero(~decision.accepted))
        self.n_rows, self.n_rejected = self.n_rows + n_rows, self.n_rejected + n_rejected
        rows, rejected = self._recent.get(minute, (0, 0))
        self._recent = self._since_lately() | {minute: (rows + n_rows, rejected + n_rejected)}
        if self._queue is not None:
            entries = [entry for judged in batches for entry in to_entries(judged, self._queue.most_rows)]
            if batches[0].is_repeat:
                self._queue.add_missing(entries)
            else:
                self._queue.add(entries, decision, minute)
        if monitor := self._monitor(served):
            block = np.concatenate([each.bound.rows.block(0, len(each.bound.rows)) for each in batches])
            monitor.update(Bound(served.columns.schema, ArrayRows(block)), decision=decision)

    def _since_lately(self) -> dict[int, tuple[int, int]]:
        first = time.time() // 60 - _RECENT_MINUTES
        return {minute: counts for minute, counts in self._recent.items() if minute > first}

    def _monitor(self, served: Served) -> Monitor | None:
        """A monitor compares rows with one calibration, so each version of the model gets a new one."""
        if self._watched is None or self._watched[0] != served.version:
            self._watched = served.version, served.new_monitor()
        return self._watched[1]
