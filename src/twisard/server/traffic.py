"""Recording answered rows, from requests or from a table: counts, metrics, drift and the review queue."""

import hashlib
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, cast

import numpy as np
import pandas as pd
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sklearn.base import is_classifier

from twisard.embedding.flaws import passing_over_damage
from twisard.io.frames import ModelColumns
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.model.decision import Decision
from twisard.monitoring.monitor import Monitor, carry_on
from twisard.server.model_file import ModelFile, ScoredRows, ServedModel
from twisard.server.protocol import Row, log_failure
from twisard.server.recordings import first_rows
from twisard.server.review.arrivals import entries_of
from twisard.storage.queue import MAX_CHECKS, Queue
from twisard.streaming.predicting import confidence_fields, is_unknown
from twisard.table.cells import CellError
from twisard.table.rows import ArrayRows
from twisard.table.schema import Bound

LAST_DRIFT = "last drift"
"""The queue's note of the last alarm, which outlasts a restart and a change to the model."""
_RECENT_MINUTES = 15
"""The window of the rejected share. It is long enough to smooth a slow stream, and still shows a change."""
_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
"""The histogram's bounds in seconds. They span from one row of a table to a batch of photos."""


class Traffic:
    """Counts answered rows, gives them to the drift monitor, and queues the rejected ones and a random few.

    A doubtful row is familiar, so it is counted apart, and is not rejected.

    A request only calls `note`. The work is done for many requests at once by `flush`, off the event loop.
    """

    def __init__(self, queue: Queue | None, check_share: float = 0.0) -> None:
        self._queue, self._lock = queue, threading.Lock()
        self._check_share, self._random = check_share, np.random.default_rng(0)
        self._noted: deque[ScoredRows] = deque()
        self._recent: dict[int, tuple[int, int]] = {}
        self._current_monitor: tuple[str | None, tuple[str, ...], Monitor | None] = None, (), None
        self.class_rows: Counter[str] = Counter()
        self.n_rows = self.n_rejected = self.n_doubtful = self.n_failures = 0

    def note(self, scored: ScoredRows) -> None:
        self._noted.append(scored)

    def flush(self) -> None:
        """Record the noted rows. A failure, such as a full disk, is logged and fails no request."""
        with self._lock:
            noted = [self._noted.popleft() for _ in range(len(self._noted))]
            for _, batches in groupby(noted, lambda scored: id(scored.served)):
                try:
                    self._record(list(batches))
                except Exception as error:
                    self.n_failures += 1
                    log_failure("Recording rows", error)

    def rejected_share(self) -> float:
        """The share of the recent rows that were rejected, or NaN if there were none."""
        counts = list(self._recent_counts().values())
        n_rows = sum(rows for rows, _ in counts)
        return sum(rejected for _, rejected in counts) / n_rows if n_rows else float("nan")

    def drift(self, served: ServedModel) -> dict[str, Any] | None:
        """The monitor's summary of the rows that this version has answered, if it can be monitored."""
        with self._lock:
            monitor = self._monitor(served)
        return None if monitor is None else monitor.summary()

    def _record(self, batches: Sequence[ScoredRows]) -> None:
        served, minute = batches[0].served, int(time.time() // 60)
        decision = joined([scored.decision for scored in batches])
        n_rows, n_rejected = len(decision.accepted), int(np.count_nonzero(is_unknown(decision)))
        self.class_rows.update(map(str, decision.nearest[decision.accepted].tolist()))
        self.n_doubtful += int(np.count_nonzero(decision.doubtful))
        self.n_rows, self.n_rejected = self.n_rows + n_rows, self.n_rejected + n_rejected
        rows, rejected = self._recent.get(minute, (0, 0))
        self._recent = self._recent_counts() | {minute: (rows + n_rows, rejected + n_rejected)}
        if self._queue is not None:
            self._queue_rows(self._queue, batches, decision, minute)
        if monitor := self._monitor(served):
            block = np.concatenate([each.bound.rows.block(0, len(each.bound.rows)) for each in batches])
            had_drifted = monitor.drifted
            monitor.update(Bound(served.columns.schema, ArrayRows(block)), decision=decision)
            if self._queue is not None and monitor.drifted and not had_drifted:
                self._queue.note_fact(LAST_DRIFT, {"time": time.time(), "cause": monitor.summary()["cause"]})

    def _queue_rows(
        self, queue: Queue, batches: Sequence[ScoredRows], decision: Decision, minute: int
    ) -> None:
        # A row is drawn whatever its answer, so that the drawn rows are a fair sample.
        unknown, is_repeat = is_unknown(decision), batches[0].is_repeat
        is_drawn = self._random.random(len(unknown)) < self._check_share * (not is_repeat)
        if is_drawn.any():
            is_drawn &= np.cumsum(is_drawn & ~unknown) + unknown <= MAX_CHECKS - queue.count(accepted=True)
        parts = np.split(is_drawn, np.cumsum([len(scored.bound.rows) for scored in batches])[:-1])
        most = queue.max_rows + MAX_CHECKS
        entries = [
            each
            for scored, drawn in zip(batches, parts, strict=True)
            for each in entries_of(scored, drawn, most)
        ]
        if is_repeat:
            queue.add_missing(entries)
        else:
            accepted = Counter(map(str, decision.nearest[~unknown].tolist()))
            queue.add(entries, accepted, int(np.count_nonzero(unknown)), minute)

    def _recent_counts(self) -> dict[int, tuple[int, int]]:
        first = time.time() // 60 - _RECENT_MINUTES
        return {minute: counts for minute, counts in self._recent.items() if minute > first}

    def _monitor(self, served: ServedModel) -> Monitor | None:
        """A monitor compares rows with one calibration, so each version of the model gets a new one.

        Corrections may come all day, so the evidence lasts through them, and through no other change.
        """
        version, lessons, earlier = self._current_monitor
        if version != served.version:
            monitor, now = served.new_monitor(), served.state.examples.lessons if self._queue else ()
            is_corrected = now != lessons and {*lessons[-1:]} <= {*now}
            if monitor and earlier and (is_corrected or served.refreshes == version):
                carry_on(monitor, earlier)
            self._current_monitor = served.version, now, monitor
        return self._current_monitor[2]


class Metrics(Collector):
    """The Prometheus metrics. Requests are timed as they end, and all else is read at each scrape."""

    def __init__(self, file: ModelFile, traffic: Traffic, queue: Queue | None) -> None:
        self._file, self._traffic, self._queue = file, traffic, queue
        self.workers: set[int] = set()
        """The IDs of the other processes that answer requests."""
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._seconds = Histogram(
            "twisard_request_seconds",
            "Requests to /recognize, by HTTP status.",
            ["status"],
            registry=self._registry,
            buckets=_LATENCY_BUCKETS,
        )

    def observe(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)

    def text(self) -> bytes:
        self._traffic.flush()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        file, traffic, served = self._file, self._traffic, self._file.served
        yield CounterMetricFamily("twisard_rows", "Rows answered.", traffic.n_rows)
        yield CounterMetricFamily("twisard_rejected_rows", "Rows rejected as unfamiliar.", traffic.n_rejected)
        if is_classifier(served.model):
            by_class = CounterMetricFamily("twisard_class_rows", "Rows given each class.", labels=["class"])
            counts = dict.fromkeys(map(str, served.model.classes_.tolist()), 0) | dict(traffic.class_rows)
            for label, n_rows in counts.items():
                by_class.add_metric([label], n_rows)
            yield by_class
        if "doubtful" in confidence_fields(served.model):
            yield CounterMetricFamily(
                "twisard_doubtful_rows", "Familiar rows that were given no class.", traffic.n_doubtful
            )
        yield GaugeMetricFamily("twisard_rejected_share", "Of the recent rows.", traffic.rejected_share())
        yield CounterMetricFamily(
            "twisard_recording_failures", "Times that rows missed the monitor or queue.", traffic.n_failures
        )
        model = GaugeMetricFamily("twisard_model_info", "The model being served.", labels=["version"])
        model.add_metric([served.version], 1)
        yield model
        yield CounterMetricFamily("twisard_model_reloads", "Changed files picked up.", file.n_reloads)
        yield GaugeMetricFamily("twisard_model_stale", "1 while the file doesn't load.", bool(file.problem))
        yield GaugeMetricFamily("twisard_processes", "Those that answer requests.", 1 + len(self.workers))
        if drift := traffic.drift(served):
            yield GaugeMetricFamily(
                "twisard_drifted", "1 once the monitor's alarm is raised.", drift["drifted"]
            )
            yield GaugeMetricFamily("twisard_drift_evidence", "The alarm is raised at 1.", drift["evidence"])
            yield GaugeMetricFamily(
                "twisard_class_mix_changed", "1 while the classes' shares are unusual.", drift["mix_changed"]
            )
            moved = GaugeMetricFamily("twisard_drifted_column", "1 for each that moved.", labels=["column"])
            for column in drift["columns"]:
                moved.add_metric([column], 1)
            yield moved
        if self._queue is not None:
            yield GaugeMetricFamily("twisard_waiting_rows", "Rows that wait for review.", self._queue.count())


def queue_table(table: Table, served: ServedModel, traffic: Traffic, queue: Queue) -> None:
    """Answer and record a table's rows. A table given again adds only the rows that the queue lacks."""
    model, schema = served.model, served.columns.schema
    columns = ModelColumns(table, model)
    used = {field.position for field in columns.fields}
    unused = {
        name: at
        for at, name in enumerate(table.distinct_names)
        if at not in used and name not in schema.fields
    }
    for chunk in table.chunks():
        frame = columns.frame(chunk)
        try:
            with passing_over_damage():
                bound = Bound(schema, schema.bind(frame, model.n_jobs or 1))
        except CellError as error:
            raise chunk.explain(error) from None
        is_repeat = queue.record_chunk(hashlib.sha256(bound.rows.block(0, len(frame)).tobytes()).digest())
        if columns.log is not None:  # Its windows are the rows, and each has the line that it begins on.
            [(name, windows)], counts = bound.rows.items().items(), cast(np.ndarray, bound.rows.covered())
            chunk = chunk.take(np.array(first_rows(columns.log, windows, counts)))
            frame = pd.DataFrame({name: np.fromiter(windows, object)})
            bound = Bound(schema, ArrayRows(bound.rows.block(0, len(windows))))
        row = partial(_row, frame[list(schema.columns)])
        others = partial(_cells, chunk, unused)
        traffic.note(ScoredRows(served, bound, served.decide(bound), row, others, chunk.where, is_repeat))
        traffic.flush()
        if traffic.n_failures:
            raise ValueError("the rows could not be queued")


def joined(decisions: Sequence[Decision]) -> Decision:
    """One model's decisions on several batches as one, with the attributes that are not tuple fields too."""
    parts = [decision._asdict() | vars(decision) for decision in decisions]
    names = [name for name, field in parts[0].items() if field is not None]
    return Decision(**{name: np.concatenate([part[name] for part in parts]) for name in names})


def _row(frame: pd.DataFrame, position: int) -> Row:
    return [
        None if pd.isna(cell) is True else cell.timestamp() if isinstance(cell, pd.Timestamp) else cell
        for cell in frame.iloc[position].tolist()
    ]


def _cells(chunk: Chunk, positions: dict[str, int], row: int) -> dict[str, Any]:
    return {name: chunk.cells.column(at)[row].as_py() for name, at in positions.items()}
